#pragma once

#include "geometry/frame.hpp"
#include "support/random.hpp"

namespace gridproj {

// The occupied cells of a grid, in an order that keeps neighbours close.
struct Voxels {
  int count;
  Buffer<int> of_point;
  Buffer<Point> centres;  // the mean of each one's points
  Buffer<int> sizes;
};

// A point's cell is floor(coordinate / side). An infinite side gives one cell along its axis.
Voxels voxelize(const Points& points, const Point& sides);

// The 8th least distance to another place: the median over a sample. Zero if there is just one.
double point_spacing(const Points& points, Random random);

}  // namespace gridproj
