#include "geometry/graph.hpp"

#include <numeric>

#include "support/parallel.hpp"

namespace gridproj {

Graph from_edges(int size, const std::vector<Edge>& edges, const std::vector<float>& lengths) {
  Graph graph(size, 2 * edges.size());
  if (!lengths.empty()) graph.lengths = Buffer<float>(2 * edges.size());
  int* const cursor = graph.offsets;  // counts down from each node's end to its start
  std::fill_n(cursor, size + 1, 0);
  for (const auto& [a, b] : edges) ++cursor[a], ++cursor[b];
  std::partial_sum(cursor, cursor + size + 1, cursor);
  for (size_t e = edges.size(); e-- > 0;) {
    if (e % 65536 == 65535) checkpoint();
    const auto [a, b] = edges[e];
    const int at_a = --cursor[a], at_b = --cursor[b];
    graph.targets[at_a] = b;
    graph.targets[at_b] = a;
    if (!lengths.empty()) graph.lengths[at_a] = graph.lengths[at_b] = lengths[e];
  }
  return graph;
}

std::vector<int> breadth_first_order(const Graph& graph) {
  std::vector<int> order(graph.size + 1);
  std::vector<char> seen(graph.size);
  int head = 0, tail = 0;
  for (int root = 0; root < graph.size; ++root) {
    if (std::exchange(seen[root], true)) continue;
    for (order[tail++] = root; head < tail && tail < graph.size; ++head) {
      for (int e = graph.offsets[order[head]]; e < graph.offsets[order[head] + 1]; ++e) {
        order[tail] = graph.targets[e];
        tail += !std::exchange(seen[graph.targets[e]], true);
      }
    }
  }
  order.pop_back();
  return order;
}

}  // namespace gridproj
