// Where a point of an object lies among the few that a network saw.
#pragma once

#include "geometry/features.hpp"

namespace gridproj {

inline constexpr int kPlacementFeatures = 24;

// Of a point in the unit sphere, beside the nearest surface of a coarse and of a fine sample.
void describe_placement(const float* point, const Surface& coarse, const Surface& fine,
                        float* features);

}  // namespace gridproj
