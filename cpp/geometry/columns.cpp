#include "geometry/columns.hpp"

#include <vector>

#include "geometry/cell_table.hpp"
#include "geometry/voxels.hpp"
#include "support/functions.hpp"

namespace gridproj {
namespace {

using Ring = std::array<int, 8>;  // the columns around one, with -1 for each that is empty

struct Column {
  Point lowest;
  double highest;
};

struct Grid {
  int add(const Point& point, double width) {
    const size_t number = table.add(cell_of<2>(point, width));
    if (number == columns.size()) columns.push_back({point, point[2]});
    Column& column = columns[number];
    if (is_lower(point, column.lowest)) column.lowest = point;
    column.highest = std::max(column.highest, point[2]);
    return int(number);
  }

  Ring around(int column) const {
    const auto [x, y] = table.cells[column];
    Ring ring;
    for (int i = 0; i < 8; ++i) {
      const int place = i + (i >= 4);
      ring[i] = table.find({x + place / 3 - 1, y + place % 3 - 1});
    }
    return ring;
  }

  CellTable<2> table;
  std::vector<Column> columns;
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
      rings[c] = grid.around(c);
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
  Grid grid;
  Buffer<int> of_point(points.size);
  for (int i = 0; i < points.size; ++i) {
    if (i % 65536 == 65535) checkpoint();
    of_point[i] = grid.add(points[i], width);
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
