// Numbers the occupied cells of a grid, in the order in which they are met.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <vector>

#include "geometry/predicates.hpp"

namespace gridproj {

template <size_t kAxes>
using GridCell = std::array<int64_t, kAxes>;

template <size_t kAxes>
GridCell<kAxes> cell_of(const Point& point, double side) {
  GridCell<kAxes> cell;
  for (size_t a = 0; a < kAxes; ++a)
    cell[a] = int64_t(std::clamp(std::floor(point[a] / side), -1e18, 1e18));
  return cell;
}

template <size_t kAxes>
class CellTable {
 public:
  // The cell's number, or -1.
  int find(const GridCell<kAxes>& cell) const { return slots_[slot_of(cell)]; }

  int add(const GridCell<kAxes>& cell) {
    if (last_ >= 0 && cells[last_] == cell) return last_;
    if (3 * cells.size() > slots_.size()) grow();
    int& number = slots_[slot_of(cell)];
    if (number < 0) number = int(cells.size()), cells.push_back(cell);
    return last_ = number;
  }

  std::vector<GridCell<kAxes>> cells;

 private:
  size_t slot_of(const GridCell<kAxes>& cell) const {
    uint64_t hash = 0;
    for (const uint64_t index : cell) hash = (hash + index) * 0xd1342543de82ef95;
    const size_t mask = slots_.size() - 1;
    size_t slot = hash >> 32 & mask;
    while (slots_[slot] >= 0 && cells[slots_[slot]] != cell) slot = (slot + 1) & mask;
    return slot;
  }

  void grow() {
    slots_.assign(4 * slots_.size(), -1);
    for (size_t number = 0; number < cells.size(); ++number)
      slots_[slot_of(cells[number])] = int(number);
  }

  std::vector<int> slots_ = std::vector<int>(1024, -1);
  int last_ = -1;
};

}  // namespace gridproj
