#pragma once

#include <vector>

#include "geometry/graph.hpp"
#include "geometry/predicates.hpp"

namespace gridproj {

// The edges of a Delaunay triangulation, which is connected for any finite points. Flat input gives
// the triangulation of its plane or line, and a repeated point hangs on one of its copies.
Graph delaunay(const std::vector<Point>& points);

}  // namespace gridproj
