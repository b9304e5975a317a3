#include "geometry/ground.hpp"

#include <Eigen/Cholesky>

#include "geometry/knn.hpp"
#include "geometry/voxels.hpp"

namespace gridproj {
namespace {

constexpr int kAround = 8;         // columns that count as a column's neighbours
constexpr double kSteepest = 0.6;  // slope of the ground: 31 degrees

struct Columns {
  int count;
  std::vector<Point> lowest;
  Buffer<int> around;

  std::span<const int> neighbours(int c) const { return {around + size_t(c) * kAround, kAround}; }
  double apart(int a, int b) const {
    const double x = lowest[a][0] - lowest[b][0], y = lowest[a][1] - lowest[b][1];
    return std::sqrt(x * x + y * y);
  }
};

// A column much lower than all but one of its neighbours holds a stray point.
void fill_pits(Columns& columns, double side) {
  std::vector<Point> filled = columns.lowest;
  parallel_ranges(columns.count, 2048, [&](int begin, int end) {
    for (int c = begin; c < end; ++c) {
      double heights[kAround];
      std::ranges::transform(columns.neighbours(c), heights,
                             [&](int n) { return columns.lowest[n][2]; });
      std::partial_sort(heights, heights + 2, heights + kAround);
      if (heights[1] - filled[c][2] > kSteepest * side) filled[c][2] = heights[1];
    }
  });
  columns.lowest = std::move(filled);
}

// Each column's height is limited by a cone from every other. One that is well above a cone is a
// roof or a crown, and stands on the ground at that cone's foot.
void drop_roofs(Columns& columns, double side) {
  std::vector<double> limit(columns.count), foot(columns.count);
  for (int c = 0; c < columns.count; ++c) limit[c] = foot[c] = columns.lowest[c][2];
  constexpr int kMostSweeps = 8;  // each passes over at least one column, and most over whole roofs
  for (int sweep = 0, changed = 1; sweep < kMostSweeps && std::exchange(changed, 0); ++sweep) {
    for (int step = 0; step < columns.count; ++step) {
      if (step % 65536 == 65535) checkpoint();
      const int c = sweep % 2 ? columns.count - 1 - step : step;
      for (const int n : columns.neighbours(c)) {
        if (limit[n] >= limit[c]) continue;
        const double cone = limit[n] + kSteepest * columns.apart(c, n);
        if (cone < limit[c]) limit[c] = cone, foot[c] = foot[n], changed = 1;
      }
    }
  }
  for (int c = 0; c < columns.count; ++c)
    if (columns.lowest[c][2] > limit[c] + 0.1 * side) columns.lowest[c][2] = foot[c];
}

// The ground's rise along x and y at a column, by least squares over its neighbours.
Eigen::Vector2d slope_at(const Columns& columns, int c, double side) {
  Eigen::Matrix2d normal = 0.1 * Eigen::Matrix2d::Identity();
  Eigen::Vector2d rise = Eigen::Vector2d::Zero();
  for (const int n : columns.neighbours(c)) {
    const Eigen::Vector3d step =
        (Eigen::Vector3d(columns.lowest[n].data()) - Eigen::Vector3d(columns.lowest[c].data())) /
        side;
    if (step.head<2>().norm() > 1e3) continue;  // on another island
    normal += step.head<2>() * step.head<2>().transpose();
    rise += step.head<2>() * step.z();
  }
  return normal.llt().solve(rise).cwiseMin(kSteepest).cwiseMax(-kSteepest);
}

}  // namespace

void height_above_ground(const Points& points, double side, float* heights) {
  Voxels grid = voxelize(points, {side, side, INFINITY});
  Columns columns{grid.count, std::vector<Point>(grid.count, {0, 0, INFINITY}),
                  Buffer<int>(size_t(grid.count) * kAround)};
  for (int i = 0; i < points.size; ++i) {
    Point& lowest = columns.lowest[grid.of_point[i]];
    if (const Point point = points[i]; point[2] < lowest[2]) lowest = point;
  }
  for (int c = 0; c < grid.count; ++c) grid.centres[c][2] = 0;
  for_each_neighbourhood({grid.centres[0].data(), grid.count}, [&](const Neighbourhoods& found) {
    write_neighbours(found, kAround, columns.around);
  });
  fill_pits(columns, side);
  drop_roofs(columns, side);

  std::vector<Eigen::Vector2d> slopes(grid.count);
  parallel_ranges(grid.count, 2048, [&](int begin, int end) {
    for (int c = begin; c < end; ++c) slopes[c] = slope_at(columns, c, side);
  });
  parallel_ranges(points.size, 16384, [&](int begin, int end) {
    for (int i = begin; i < end; ++i) {
      const int c = grid.of_point[i];
      const Point point = points[i], &base = columns.lowest[c];
      const double rise =
          slopes[c].x() * (point[0] - base[0]) + slopes[c].y() * (point[1] - base[1]);
      heights[i] = float(std::clamp((point[2] - base[2] - rise) / side, -1e15, 1e15));
    }
  });
}

}  // namespace gridproj
