#pragma once

#include <utility>
#include <vector>

#include "support/arrays.hpp"

namespace gridproj {

using Edge = std::pair<int, int>;

// Node i's neighbours are targets[offsets[i] .. offsets[i + 1]). Each edge stands at both its ends.
struct Graph {
  Graph(int size, size_t max_targets) : size(size), offsets(size + 1), targets(max_targets) {
    offsets[0] = 0;
  }

  int size;
  Buffer<int> offsets;
  Buffer<int> targets;
  Buffer<float> lengths;  // beside `targets`, where the graph has them
};

// `edges` lists each edge once. `lengths` is empty or gives one for each.
Graph from_edges(int size, const std::vector<Edge>& edges, const std::vector<float>& lengths = {});

// All nodes, piece after piece, with neighbours close together.
std::vector<int> breadth_first_order(const Graph& graph);

}  // namespace gridproj
