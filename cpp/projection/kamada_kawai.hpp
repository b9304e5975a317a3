#pragma once

#include "support/arrays.hpp"
#include "support/random.hpp"

namespace gridproj {

// Lays out nodes of which only the distances are known, the longest finite one being about 1.
// Stops after `max_sweeps`, or sooner once the stress has settled.
Layout kamada_kawai(Matrix<float> distances, int max_sweeps, Random random);

}  // namespace gridproj
