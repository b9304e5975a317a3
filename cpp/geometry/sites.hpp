// What the two Bowyer-Watson triangulators share: their input, and the exact conflict test.
#pragma once

#include <vector>

#include "geometry/graph.hpp"
#include "geometry/predicates.hpp"

namespace gridproj {

using Tetrahedron = std::array<int, 4>;  // site numbers, positively oriented

// The points in insertion order, on the integer grid of the predicates. Site 0 is the vertex at
// infinity that closes the hull, and sites 1 to 4 span a tetrahedron. Where the points are flat,
// made-up sites complete it: they only add a cone over the flat triangulation.
struct Sites {
  static constexpr int kInfinite = 0;
  static constexpr int kFirstInserted = 5;
  static constexpr std::array<Tetrahedron, 5> kStart = {
      {{1, 2, 3, 4}, {0, 2, 4, 3}, {1, 0, 4, 3}, {2, 1, 0, 4}, {2, 1, 3, 0}}};

  explicit Sites(const std::vector<Point>& input);
  int size() const { return int(points.size()); }

  // Whether inserting `site` destroys the tetrahedron. A tie does not, which amounts to lifting
  // each site a little more than all before it, and never leaves a flat tetrahedron.
  bool conflict(const Tetrahedron& corners, int site) const;

  // The orientation of `corners` with `site` in place of one of them.
  int orientation_with(Tetrahedron corners, int corner, int site) const;

  int input_size;
  std::vector<Point> points;
  std::vector<int> rows;  // each site's row in the input; input_size for those that have none
};

// Tests each new site against every sphere, a vector at a time. Quadratic, and fastest when small.
inline constexpr int kMaxScanSites = 256;
Graph triangulate_by_scan(const Sites& sites);

// Walks to each new site through adjacent tetrahedra. For any size.
Graph triangulate_by_walk(const Sites& sites);

}  // namespace gridproj
