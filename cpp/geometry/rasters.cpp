#include "geometry/rasters.hpp"

#include <cmath>
#include <utility>

#include "geometry/delaunay.hpp"
#include "support/parallel.hpp"

namespace gridproj {
namespace {

// Twice the area of a triangle as seen from above; positive if c is to the left of a to b.
double left_of(const Point& a, const Point& b, const Point& c) {
  // Products that are equal must cancel, which a fused multiply-add would prevent.
  const volatile double first = (b[0] - a[0]) * (c[1] - a[1]),
                        second = (b[1] - a[1]) * (c[0] - a[0]);
  return first - second;
}

// Walks from triangle to triangle towards a place, starting where the last walk ended.
class TriangleWalk {
 public:
  TriangleWalk(const std::vector<Point>& corners, const Graph& graph)
      : corners_(corners), graph_(graph), b_(graph.targets[0]) {}

  double height_under(const Point& place) {
    const double side = left_of(corners_[a_], corners_[b_], place);
    if (side < 0 || (side == 0 && apex() < 0)) std::swap(a_, b_);
    // Only rounding could make a walk longer than this.
    for (size_t step = 0; step < 2 * corners_.size(); ++step) {
      const int third = apex();
      if (third < 0) break;
      const Point &a = corners_[a_], &b = corners_[b_], &c = corners_[third];
      const double of_a = left_of(b, c, place), of_b = left_of(c, a, place);
      if (of_a < 0)
        a_ = third;
      else if (of_b < 0)
        b_ = third;
      else
        return c[2] + (of_a * (a[2] - c[2]) + of_b * (b[2] - c[2])) / left_of(a, b, c);
    }
    return NAN;
  }

 private:
  // The third corner of the triangle to the left of the edge, or -1 if it is on the hull. That is
  // the next of a's neighbours after b, anticlockwise.
  int apex() const {
    int next = -1;
    const Point& a = corners_[a_];
    for (int e = graph_.offsets[a_]; e < graph_.offsets[a_ + 1]; ++e) {
      const Point& c = corners_[graph_.targets[e]];
      if (left_of(a, corners_[b_], c) > 0 && (next < 0 || left_of(a, corners_[next], c) < 0))
        next = graph_.targets[e];
    }
    return next;
  }

  const std::vector<Point>& corners_;
  const Graph& graph_;
  int a_ = 0, b_;  // the ends of an edge
};

}  // namespace

void triangle_heights(const std::vector<Point>& corners, std::span<const Point> places,
                      double* heights) {
  std::fill_n(heights, places.size(), NAN);
  if (corners.size() < 3) return;
  std::vector<Point> flat = corners;
  for (Point& corner : flat) corner[2] = 0;
  const Graph graph = delaunay(flat);
  TriangleWalk walk(corners, graph);
  for (size_t i = 0; i < places.size(); ++i) {
    if (i % 4096 == 4095) checkpoint();
    heights[i] = walk.height_under(places[i]);
  }
}

void fill_holes(uint8_t* cells, int rows, int columns) {
  constexpr uint8_t kOutside = 2;
  std::vector<std::pair<int, int>> front;
  const auto enter = [&](int row, int column) {
    if (row < 0 || row >= rows || column < 0 || column >= columns) return;
    uint8_t& cell = cells[size_t(row) * columns + column];
    if (cell == 0) cell = kOutside, front.emplace_back(row, column);
  };
  for (int row = 0; row < rows; ++row) enter(row, 0), enter(row, columns - 1);
  for (int column = 0; column < columns; ++column) enter(0, column), enter(rows - 1, column);
  while (!front.empty()) {
    const auto [row, column] = front.back();
    front.pop_back();
    enter(row - 1, column), enter(row + 1, column), enter(row, column - 1), enter(row, column + 1);
  }
  for (uint8_t& cell : std::span(cells, size_t(rows) * columns)) cell = cell != kOutside;
}

}  // namespace gridproj
