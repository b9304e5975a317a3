#include "geometry/columns.hpp"

#include <vector>

#include "geometry/voxels.hpp"
#include "support/logarithm.hpp"

namespace gridproj {
namespace {

using Cell = std::array<int64_t, 2>;
using Ring = std::array<int, 8>;  // the columns around one, with -1 for each that is empty

struct Column {
  Cell cell;
  Point lowest;
  double highest;
};

// The occupied columns, in a hash table.
class Grid {
 public:
  explicit Grid(int most) : slots_(std::bit_ceil(2 * size_t(most) + 2), -1) {}

  int find(const Cell& cell) const { return slots_[slot_of(cell)]; }

  int add(const Cell& cell, const Point& point) {
    int& number = slots_[slot_of(cell)];
    if (number < 0) number = int(columns.size()), columns.push_back({cell, point, point[2]});
    Column& column = columns[number];
    if (is_lower(point, column.lowest)) column.lowest = point;
    column.highest = std::max(column.highest, point[2]);
    return number;
  }

  Ring around(const Cell& cell) const {
    Ring ring;
    for (int i = 0; i < 8; ++i) {
      const int place = i + (i >= 4);
      ring[i] = find({cell[0] + place / 3 - 1, cell[1] + place % 3 - 1});
    }
    return ring;
  }

  std::vector<Column> columns;

 private:
  size_t slot_of(const Cell& cell) const {
    const uint64_t hash = (cell[0] * 0xd1342543de82ef95 + cell[1]) * 0x9e3779b97f4a7c15;
    const size_t mask = slots_.size() - 1;
    size_t slot = hash >> 32 & mask;
    while (slots_[slot] >= 0 && columns[slots_[slot]].cell != cell) slot = (slot + 1) & mask;
    return slot;
  }

  std::vector<int> slots_;
};

// Heights from the column's lowest point.
struct Surfaces {
  float slope_x, slope_y, plane, low, opening, highest;
};

// Least squares. The column's own lowest point has a small say, for where few are around.
void fit_plane(const Grid& grid, const Point& base, const Ring& ring, double width, Surfaces& out) {
  double n = 0.05, x = 0, y = 0, z = 0, xx = 0.02, yy = 0.02, xy = 0, xz = 0, yz = 0;
  for (const int other : ring) {
    if (other < 0) continue;
    const Point& low = grid.columns[other].lowest;
    const double u = (low[0] - base[0]) / width, v = (low[1] - base[1]) / width;
    const double w = low[2] - base[2];
    n += 1, x += u, y += v, z += w, xx += u * u, yy += v * v, xy += u * v, xz += u * w, yz += v * w;
  }
  xx -= x * x / n, yy -= y * y / n, xy -= x * y / n, xz -= x * z / n, yz -= y * z / n;
  const double determinant = std::max(xx * yy - xy * xy, 1e-9);
  const double a = (xz * yy - yz * xy) / determinant, b = (yz * xx - xz * xy) / determinant;
  out.slope_x = float(a / width), out.slope_y = float(b / width);
  out.plane = float((z - a * x - b * y) / n);
}

std::vector<Surfaces> surfaces_of(const Grid& grid, double width) {
  const int count = int(grid.columns.size());
  std::vector<Ring> rings(count);
  std::vector<double> lows(count);
  std::vector<Surfaces> surfaces(count);
  parallel_ranges(count, 8192, [&](int begin, int end) {
    for (int c = begin; c < end; ++c) {
      rings[c] = grid.around(grid.columns[c].cell);
      lows[c] = grid.columns[c].lowest[2];
      for (const int other : rings[c])
        if (other >= 0) lows[c] = std::min(lows[c], grid.columns[other].lowest[2]);
    }
  });
  parallel_ranges(count, 8192, [&](int begin, int end) {
    for (int c = begin; c < end; ++c) {
      const Point& base = grid.columns[c].lowest;
      double opening = lows[c];
      for (const int other : rings[c])
        if (other >= 0) opening = std::max(opening, lows[other]);
      fit_plane(grid, base, rings[c], width, surfaces[c]);
      surfaces[c].low = float(lows[c] - base[2]);
      surfaces[c].opening = float(opening - base[2]);
      surfaces[c].highest = float(grid.columns[c].highest - base[2]);
    }
  });
  return surfaces;
}

}  // namespace

void column_heights(const Points& points, double width, double unit, float* features) {
  const auto index = [&](double at) {
    return int64_t(std::clamp(std::floor(at / width), -1e18, 1e18));
  };
  Grid grid(points.size);
  Buffer<int> of_point(points.size);
  for (int i = 0; i < points.size; ++i) {
    if (i % 65536 == 65535) checkpoint();
    const Point point = points[i];
    of_point[i] = grid.add({index(point[0]), index(point[1])}, point);
  }
  const std::vector<Surfaces> surfaces = surfaces_of(grid, width);

  parallel_ranges(points.size, 4096, [&](int begin, int end) {
    const int size = (end - begin) * kColumnFeatures;
    Buffer<float> heights(size, 0);
    float* out = heights;
    for (int i = begin; i < end; ++i) {
      const Point point = points[i], &base = grid.columns[of_point[i]].lowest;
      const Surfaces& s = surfaces[of_point[i]];
      const float z = float(point[2] - base[2]);
      const float rise =
          s.slope_x * float(point[0] - base[0]) + s.slope_y * float(point[1] - base[1]);
      for (const float height :
           {z - rise, z - rise - s.plane, z - s.low, z - s.opening, s.highest - z})
        *out++ = height;
    }
    for (int i = 0; i < size; i += simd::kLanes)
      simd::store(heights + i, simd::asinh(simd::load(heights + i) / float(unit)) / 3);
    std::copy_n(heights.data(), size, features + size_t(begin) * kColumnFeatures);
  });
}

}  // namespace gridproj
