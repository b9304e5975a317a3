// A compact image of some clusters, in which their patches meet.
#pragma once

#include <span>
#include <vector>

#include "geometry/frame.hpp"
#include "projection/draw.hpp"
#include "projection/kmeans.hpp"

namespace gridproj {

// A cell for each of `rows`, which are in the order of their clusters, in an image of `grid` x
// `grid` tiles of this side. Each cluster must fit a tile.
std::vector<Cell> mosaic(const Points& points, std::span<const int> rows, Clusters clusters,
                         int grid, int side, Distance distance, const Random& random);

}  // namespace gridproj
