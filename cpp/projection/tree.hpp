// Section 4.2: the full tree of clusters, each drawn on a grid of its own inside its parent's cell.
#pragma once

#include <vector>

#include "geometry/frame.hpp"
#include "projection/draw.hpp"

namespace gridproj {

struct TreeOptions {
  std::vector<int> clusters;  // the branching at each level above the leaves
  std::vector<int> grid;      // each level's side: one more entry than `clusters`
  bool is_compact = false;    // whether the grids are nearly full, so that patches meet
  double alpha = 1.2;         // how far above the mean size a cluster may be
  Distance distance = Distance::kEuclidean;
  uint64_t seed = 0;
};

// Writes each point's row and column to `pixels` (size x 2), and its leaf's number to `leaves`.
// Every grid must have room for what its level can hold, where no cluster outgrows its pixels.
void embed(const Points& points, const TreeOptions& options, int32_t* pixels, int32_t* leaves);

}  // namespace gridproj
