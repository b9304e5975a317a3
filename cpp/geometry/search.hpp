// Finding points by their place.
#pragma once

#include <vector>

#include "geometry/frame.hpp"

namespace gridproj {

inline constexpr int kMostNearest = 16;

// For each query, writes the rows of its k nearest references, nearest first.
void k_nearest(const Points& references, const Points& queries, int k, int32_t* rows);

// An order in which points come in blocks, each compact as seen from above.
struct Blocks {
  std::vector<int32_t> order;
  std::vector<int32_t> ends;   // of each block, in that order
  std::vector<double> bounds;  // four for each block: its least x and y, then its greatest
};

// A block has at most `size` points, unless they all have the same x and y.
Blocks plan_blocks(const Points& points, int size);

}  // namespace gridproj
