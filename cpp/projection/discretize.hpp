#pragma once

#include <utility>
#include <vector>

#include "support/arrays.hpp"

namespace gridproj {

struct Cell {
  int row, column;
};

// A cell of a node's grid, in the image whose cells its parent's are.
inline Cell within(Cell parent, int grid, Cell cell) {
  return {parent.row * grid + cell.row, parent.column * grid + cell.column};
}

// The mean and the deviation, which is never zero. Values past `size` must be zero.
std::pair<float, float> spread_of(const float* values, int size);

// Algorithm 2: a cell of its own for each node, in a compact patch at the middle of the grid.
// Nodes come about `spacing` cells apart, where there is room. Needs layout.size <= grid * grid.
std::vector<Cell> discretize(Layout layout, int grid, float spacing = 1);

}  // namespace gridproj
