#pragma once

#include <tuple>
#include <vector>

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

// Ties go by x and y, so that the order of the points does not matter.
inline bool is_lower(const Point& a, const Point& b) {
  return std::tie(a[2], a[0], a[1]) < std::tie(b[2], b[0], b[1]);
}

// The row of the lowest point in each cube, in the order in which the cubes are first met.
std::vector<int32_t> lowest_points(const Points& points, double side);

// Writes `size` of each voxel's points, evenly spread in order of height, or else of their rows.
void voxel_members(const Points& points, const int32_t* of_point, int count, int size,
                   bool by_height, int32_t* rows);

// The 8th least distance to another place: the median over a sample. Zero if there is just one.
double point_spacing(const Points& points, Random random);

}  // namespace gridproj
