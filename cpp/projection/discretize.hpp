#pragma once

#include <vector>

#include "support/arrays.hpp"

namespace gridproj {

struct Cell {
  int row, column;
};

// Algorithm 2: a cell of its own for each node, in a compact patch at the middle of the grid.
// Needs layout.size <= grid * grid.
std::vector<Cell> discretize(Layout layout, int grid);

}  // namespace gridproj
