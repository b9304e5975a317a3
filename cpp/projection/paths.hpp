#pragma once

#include "geometry/graph.hpp"

namespace gridproj {

// Shortest paths between all pairs; infinite where there is none.
Matrix<float> shortest_paths(const Graph& graph);

// The same, faster on small graphs with no repeated edges: lengths may be rounded to
// longest / 16383, and paths beyond `longest` cut to it.
Matrix<float> rounded_shortest_paths(const Graph& graph, float longest);

}  // namespace gridproj
