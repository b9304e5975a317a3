// The two steps of making a terrain raster that are not loops over whole arrays.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "geometry/predicates.hpp"

namespace gridproj {

// The height under each place of the Delaunay triangles of the corners, or NaN outside them. No two
// corners may have the same x and y. It is fastest if each place is near the one before.
void triangle_heights(const std::vector<Point>& corners, std::span<const Point> places,
                      double* heights);

// Sets every cell that no path of clear cells, side by side, joins to the edge of the grid.
void fill_holes(uint8_t* cells, int rows, int columns);

}  // namespace gridproj
