#include "projection/discretize.hpp"

#include <algorithm>
#include <tuple>

#include "support/parallel.hpp"

namespace gridproj {
namespace {

using namespace simd;

// Scales the layout to about one node a cell, and centres it on a grid of this side. A filled
// rectangle of sides a and b has deviations a / sqrt(12) and b / sqrt(12).
void scale_to_cells(Layout& layout, int side, float spacing) {
  const int size = layout.size;
  float mean[2], deviation[2];
  for (int a = 0; a < 2; ++a) std::tie(mean[a], deviation[a]) = spread_of(layout[a], size);
  const float square_side = spacing * std::sqrt(float(size)),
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
  explicit EmptyCells(int side) : side_(side), taken_(side, side + kLanes, kTaken) {
    for (int row = 0; row < side; ++row) std::fill_n(taken_[row], side, 0.0f);
  }

  bool take(Cell cell) { return std::exchange(taken_[cell.row][cell.column], kTaken) == 0; }

  // Most are found close by.
  Cell nearest(float row, float column) const {
    const int r = int(row + 0.5f), c = int(column + 0.5f);
    const Cell low{std::max(r - kClose, 0), std::max(c - kClose, 0)};
    const Cell end{std::min(r + kClose + 1, side_), std::min(c + kClose + 1, side_)};
    const auto [cell, square] = nearest_within(row, column, low, end);
    if (square <= (kClose + 0.5f) * (kClose + 0.5f)) return cell;
    return nearest_within(row, column, {0, 0}, {side_, side_}).first;
  }

 private:
  std::pair<Cell, float> nearest_within(float row, float column, Cell low, Cell end) const {
    Ints best = (Ints)splat(kTaken), where = {};  // positive floats order as integers do
    for (int c = low.column; c < end.column; c += kLanes) {
      const Floats across = to_floats(iota(c)) - column;
      for (int r = low.row; r < end.row; ++r) {
        const Ints square =
            (Ints)(load(taken_[r] + c) + (across * across + (float(r) - row) * (float(r) - row)));
        where = square < best ? iota(r << 16 | c) : where;
        best = min(square, best);
      }
    }
    const int32_t packed = least(best == least(best) ? where : splat(INT32_MAX));
    return {{packed >> 16, packed & 0xffff}, std::bit_cast<float>(least(best))};
  }

  static constexpr int kClose = 3;
  static constexpr float kTaken = 1e30f;
  int side_;
  Matrix<float> taken_;
};

}  // namespace

std::pair<float, float> spread_of(const float* values, int size) {
  Floats total = {}, squares = {};
  for (int i = 0; i < size; i += kLanes) total += load(values + i);
  const float mean = sum(total) / float(size);
  for (int i = 0; i < size; i += kLanes) {
    const Floats offset = iota(i) < size ? load(values + i) - mean : Floats{};
    squares += offset * offset;
  }
  return {mean, std::sqrt(sum(squares) / float(size)) + 1e-12f};
}

std::vector<Cell> discretize(Layout layout, int grid, float spacing) {
  const int size = layout.size;
  const int side = std::min(grid, 2 + int(2.5 * std::sqrt(size)));  // however large the grid
  scale_to_cells(layout, side, spacing);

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
