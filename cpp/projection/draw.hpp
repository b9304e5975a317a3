#pragma once

#include <vector>

#include "geometry/frame.hpp"
#include "projection/discretize.hpp"
#include "support/random.hpp"

namespace gridproj {

// The choices of s_ij in Equation 1 (Table 5).
enum class Distance { kDelaunay, kHops, kKnn, kEuclidean };

// For localize(): a drawing has no use for a gap wider than what it separates.
inline constexpr double kMaxDrawnGap = 1;

struct Sketch {
  Layout layout;
  Buffer<float> radii;  // within which each point has as many neighbours as a window holds
};

// Equation 1, before any point has a cell. It turns the cloud to its principal axes.
Sketch sketch(Cloud& cloud, Distance distance, Random random);

// Draws one node of the tree: a cell of the grid for each of its points or cluster centres, which
// come in the frame of localize().
std::vector<Cell> draw(Cloud cloud, int grid, Distance distance, Random random);

}  // namespace gridproj
