#pragma once

#include <vector>

#include "support/arrays.hpp"
#include "support/random.hpp"

namespace gridproj {

// Reorders the cloud, and `rows` with it, into k compact runs whose sizes differ by one at most, by
// halving it again and again across its longest direction. Returns the k + 1 ends of the runs.
std::vector<int> bisect(Cloud& cloud, int* rows, int k, const Random& random);

}  // namespace gridproj
