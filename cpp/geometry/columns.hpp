#pragma once

#include "geometry/frame.hpp"

namespace gridproj {

// A point's heights in a grid of square columns, z being up:
//   0  over the lowest point of its column, along the slope of the plane below
//   1  over the plane through the lowest points of the eight columns around
//   2  over the lowest point of those nine columns
//   3  over the greatest of the nine columns' such lows: a morphological opening
//   4  under the highest point of its column
// None of them decides what is ground, so a stray point misleads only those near it.
inline constexpr int kColumnFeatures = 5;

// Writes asinh(height / unit) / 3 to an (n, kColumnFeatures) array.
void column_heights(const Points& points, double width, double unit, float* features);

}  // namespace gridproj
