#pragma once

#include "geometry/frame.hpp"

namespace gridproj {

// Writes each point's height above the ground, z being up, in units of `side`. The ground runs
// through the lowest points of square columns of the given side, leaving out pits and what rises
// more steeply than a hill does.
void height_above_ground(const Points& points, double side, float* heights);

}  // namespace gridproj
