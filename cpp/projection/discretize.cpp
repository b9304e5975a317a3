#include "projection/discretize.hpp"

#include <algorithm>

#include "support/parallel.hpp"

namespace gridproj {
namespace {

using namespace simd;

// Scales the layout to about one node a cell, and centres it on a grid of this side. A filled
// rectangle of sides a and b has deviations a / sqrt(12) and b / sqrt(12).
void scale_to_cells(Layout& layout, int side) {
  const int size = layout.size;
  float mean[2], deviation[2];
  for (int a = 0; a < 2; ++a) {
    Floats total = {}, squares = {};
    for (int i = 0; i < size; i += kLanes) total += load(layout[a] + i);
    mean[a] = sum(total) / float(size);
    for (int i = 0; i < size; i += kLanes) {
      const Floats offset = iota(i) < size ? load(layout[a] + i) - mean[a] : Floats{};
      squares += offset * offset;
    }
    deviation[a] = std::sqrt(sum(squares) / float(size)) + 1e-12f;
  }
  const float square_side = std::sqrt(float(size)),
              most = std::max(1.0f, float(side) / square_side);
  const float stretch = std::clamp(std::sqrt(deviation[0] / deviation[1]), 1 / most, most);
  for (int a = 0; a < 2; ++a) {
    const float length = std::min(float(side), square_side * (a == 0 ? stretch : 1 / stretch));
    const int cells =
        int(length + 0.5f);  // an odd number has its middle on a cell, an even between
    const float middle = float((side - cells) / 2) + float(cells - 1) / 2;
    const float scale = length / std::sqrt(12.0f) / deviation[a];
    for (int i = 0; i < size; i += kLanes) {
      const Floats place = (load(layout[a] + i) - mean[a]) * scale + middle;
      store(layout[a] + i, min(max(place, Floats{}), splat(float(side - 1))));
    }
  }
}

class EmptyCells {
 public:
  explicit EmptyCells(int side) : side_(side), taken_(side, side, kTaken) {
    for (int row = 0; row < side; ++row) std::fill_n(taken_[row], side, 0.0f);
  }

  bool take(Cell cell) { return std::exchange(taken_[cell.row][cell.column], kTaken) == 0; }

  Cell nearest(float row, float column) const {
    Floats best = splat(kTaken);
    Ints where = {};
    for (int c = 0; c < side_; c += kLanes) {
      const Floats across = to_floats(iota(c)) - column;
      for (int r = 0; r < side_; ++r) {
        const Floats square =
            load(taken_[r] + c) + (across * across + (float(r) - row) * (float(r) - row));
        where = square < best ? iota(r << 16 | c) : where;
        best = min(square, best);
      }
    }
    const int32_t packed = least(best == least(best) ? where : splat(INT32_MAX));
    return {packed >> 16, packed & 0xffff};
  }

 private:
  static constexpr float kTaken = 1e30f;
  int side_;
  Matrix<float> taken_;
};

}  // namespace

std::vector<Cell> discretize(Layout layout, int grid) {
  const int size = layout.size;
  const int side = std::min(grid, 2 + int(2.5 * std::sqrt(size)));  // however large the grid
  scale_to_cells(layout, side);

  const float *rows = layout[0], *columns = layout[1];
  EmptyCells empty(side);
  std::vector<Cell> cells(size);
  Buffer<int> collided(size);
  int collisions = 0;
  for (int i = 0; i < size; ++i) {
    cells[i] = {int(rows[i] + 0.5f), int(columns[i] + 0.5f)};
    collided[collisions] = i;
    collisions += !empty.take(cells[i]);
  }
  for (int c = 0; c < collisions; ++c) {
    if (c % 256 == 255) checkpoint();
    const int i = collided[c];
    empty.take(cells[i] = empty.nearest(rows[i], columns[i]));
  }
  for (Cell& cell : cells) cell.row += (grid - side) / 2, cell.column += (grid - side) / 2;
  return cells;
}

}  // namespace gridproj
