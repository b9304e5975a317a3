#pragma once

#include <vector>

#include "projection/discretize.hpp"

namespace gridproj {

inline constexpr int kWindowNeighbours = 8;  // as many as a 3 x 3 window has room for

// How much each pair of points gains from sharing a window. Row and column `size` are zero, and
// stand for an empty cell.
Matrix<uint8_t> affinities(const Matrix<float>& distances, const float* radii);

// Swaps nearby cells so that more points have their neighbours within their 3 x 3 window.
void refine(std::vector<Cell>& cells, const Matrix<uint8_t>& affinity);

}  // namespace gridproj
