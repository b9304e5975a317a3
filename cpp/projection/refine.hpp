#pragma once

#include <vector>

#include "projection/discretize.hpp"

namespace gridproj {

inline constexpr int kWindowNeighbours = 8;  // as many as a 3 x 3 window has room for

// How much each point of the cloud gains from sharing a window with each of its first `size`. The
// last row, and column `size`, are zero, and stand for an empty cell.
Matrix<uint8_t> affinities(const Cloud& cloud, const float* radii, int size);

// Swaps nearby cells so that more points have their neighbours within their 3 x 3 window.
void refine(std::vector<Cell>& cells, const Matrix<uint8_t>& affinity);

// The same for the first `size` cells, which stay between `low` and `high`. The others lie just
// outside that, and do not move. Cells that have been refined before need only one sweep.
void refine_within(std::vector<Cell>& cells, int size, const Matrix<uint8_t>& affinity, Cell low,
                   Cell high, bool is_refined);

}  // namespace gridproj
