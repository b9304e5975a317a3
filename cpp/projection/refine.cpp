#include "projection/refine.hpp"

#include <algorithm>

#include "support/parallel.hpp"

namespace gridproj {
namespace {

using namespace simd;

// From 0 to this for each of two points that counts the other among its neighbours. All that one
// window can hold must fit a byte.
constexpr float kFullAffinity = 7;

// The patch, with a margin that can be read but not moved into.
class Board {
 public:
  Board(const std::vector<Cell>& cells, int size, const Matrix<uint8_t>& affinity, Cell low,
        Cell high)
      : affinity_(affinity),
        size_(size),
        corner_{low.row - kMargin, low.column - kMargin},
        width_(high.column - low.column + 1 + 2 * kMargin),
        area_(width_ * (high.row - low.row + 1 + 2 * kMargin)),
        worth_(area_, size + 1, 0),
        occupant_(area_, size),
        barrier_(area_, 1 << 20),
        place_(affinity.rows) {
    for (int row = low.row; row <= high.row; ++row)
      std::fill_n(barrier_ + index({row, low.column}), width_ - 2 * kMargin, 0);
    for (int point = 0; point < int(cells.size()); ++point) {
      if (point % 256 == 255) checkpoint();
      const int at = place_[point] = index(cells[point]);
      if (point < size) occupant_[at] = point;
      for (int first = 0; first < worth_.stride; first += kBytes)
        add_around(at, first, load(affinity[point] + first));
    }
  }

  // Makes the point's best swap with one of the kCount nearest cells, if any gains.
  template <int kCount>
  void improve(int point) {
    static constexpr Cell kSteps[] = {
        {0, -1}, {0, 1}, {-1, 0},  {1, 0},  {-1, -1}, {-1, 1}, {1, -1},  {1, 1},  {0, -2}, {0, 2},
        {-2, 0}, {2, 0}, {-1, -2}, {-1, 2}, {1, -2},  {1, 2},  {-2, -1}, {-2, 1}, {2, -1}, {2, 1}};
    const int from = place_[point];
    const auto target = [&](int k) { return from + kSteps[k].row * width_ + kSteps[k].column; };
    const uint8_t *here = worth_[from], *with = affinity_[point];
    int best = INT32_MIN;
#pragma GCC unroll 32
    for (int k = 0; k < kCount; ++k) {
      const int to = target(k), other = occupant_[to];
      const uint8_t* there = worth_[to];
      // Each side's worth counts the other as near, which only adjacent cells stay.
      const int gain = there[point] + here[other] - there[other] - (k < 8 ? 0 : 2 * with[other]);
      best = std::max(best, (gain - barrier_[to]) * 32 + k);
    }
    if (best >> 5 > here[point]) swap(from, target(best & 31));
  }

  Cell cell_of(int point) const {
    return {corner_.row + place_[point] / width_, corner_.column + place_[point] % width_};
  }

 private:
  static constexpr int kMargin = 2;

  int index(Cell cell) const {
    return (cell.row - corner_.row) * width_ + cell.column - corner_.column;
  }

  void add_around(int at, int first, Bytes change) {
    uint8_t* const middle = worth_[at] + first;
    const ptrdiff_t right = worth_.stride, down = right * width_;
    for (int row = -1; row <= 1; ++row) {
      for (int column = -1; column <= 1; ++column) {
        uint8_t* const worth = middle + row * down + column * right;
        store(worth, load(worth) + change);
      }
    }
  }

  void swap(int from, int to) {
    const int a = occupant_[from], b = occupant_[to];
    const uint8_t* const other = affinity_[b < size_ ? b : affinity_.rows - 1];
    for (int first = 0; first < worth_.stride; first += kBytes) {
      const Bytes change = load(affinity_[a] + first) - load(other + first);
      add_around(to, first, change);
      add_around(from, first, -change);
    }
    occupant_[to] = a, occupant_[from] = b;
    place_[a] = to, place_[b] = from;
  }

  const Matrix<uint8_t>& affinity_;
  const int size_;
  const Cell corner_;
  const int width_, area_;
  Matrix<uint8_t> worth_;  // [cell][point]: the point's affinity to all in that cell's window
  Buffer<int> occupant_, barrier_, place_;
};

}  // namespace

Matrix<uint8_t> affinities(const Cloud& cloud, const float* radii, int size) {
  Matrix<uint8_t> affinity(cloud.size + 1, size + 1, 0);
  // It fades around the radius, as a point near a border has nearer neighbours across it.
  constexpr float kFull = 0.9f, kNone = 1.1f;  // of its square
  constexpr float kSlope = kFullAffinity / (kNone - kFull);
  Buffer<float> slopes(cloud.size);
  for (int i = 0; i < cloud.size; i += kLanes)
    store(slopes + i, kSlope / (load(radii + i) * load(radii + i) + 1e-20f));
  const auto towards = [](Floats square, Floats slope) {
    const Ints level = (Ints)(kNone * kSlope + 0.5f - square * slope);  // clamps faster as bits
    return to_ints((Floats)min(max(level, Ints{}), (Ints)splat(kFullAffinity)));
  };
  for (int first = 0; first < size; first += kBytes) {
    if (size > 256) checkpoint();
    // Lane l of vector v is column 4 l + v, so that shifts alone put the four into a row of bytes.
    Floats at[3][4], slope[4];
    for (int v = 0; v < 4; ++v) {
      for (int lane = 0; lane < kLanes; ++lane) {
        const int column = first + 4 * lane + v, point = std::min(column, size - 1);
        for (int a = 0; a < 3; ++a) at[a][v][lane] = cloud[a][point];
        slope[v][lane] = slopes[point];
      }
    }
    Bytes is_column;
    for (int byte = 0; byte < kBytes; ++byte) is_column[byte] = first + byte < size ? 0xff : 0;
    for (int i = 0; i < cloud.size; ++i) {
      Ints row = {};
      for (int v = 0; v < 4; ++v) {
        const Floats dx = at[0][v] - cloud[0][i], dy = at[1][v] - cloud[1][i];
        const Floats dz = at[2][v] - cloud[2][i], square = dx * dx + dy * dy + dz * dz;
        row |= (towards(square, slope[v]) + towards(square, splat(slopes[i]))) << 8 * v;
      }
      store(affinity[i] + first, (Bytes)row & is_column);
    }
  }
  for (int i = 0; i < size; ++i) affinity[i][i] = 0;
  return affinity;
}

void refine(std::vector<Cell>& cells, const Matrix<uint8_t>& affinity) {
  const int size = int(cells.size());
  Cell low = cells[0], high = low;
  for (const Cell& cell : cells) {
    low = {std::min(low.row, cell.row), std::min(low.column, cell.column)};
    high = {std::max(high.row, cell.row), std::max(high.column, cell.column)};
  }
  refine_within(cells, size, affinity, low, high, false);
}

void refine_within(std::vector<Cell>& cells, int size, const Matrix<uint8_t>& affinity, Cell low,
                   Cell high, bool is_refined) {
  Board board(cells, size, affinity, low, high);
  for (int point = 0; point < size && !is_refined; ++point) board.improve<8>(point);
  for (int point = 0; point < size; ++point) board.improve<20>(point);
  for (int point = 0; point < size; ++point) cells[point] = board.cell_of(point);
}

}  // namespace gridproj
