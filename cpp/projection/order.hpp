#pragma once

#include <vector>

#include "geometry/frame.hpp"

namespace gridproj {

// The rows of a cloud, in an order that depends only on where its points are. Points that coincide
// keep the order that they have.
std::vector<int> canonical_order(const Points& points);

}  // namespace gridproj
