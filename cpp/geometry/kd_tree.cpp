#include "geometry/kd_tree.hpp"

#include <list>

namespace gridproj {
namespace {

using Entry = KdTree::Entry;
using Node = KdTree::Node;
using Pieces = std::list<std::vector<Node>>;  // of one array, that threads fill separately
constexpr int kWorthAThread = 16384;

Node enclose(const Entry* entries, int begin, int end) {
  using Pair = double __attribute__((vector_size(16)));
  const auto xy = [&](int i) { return simd::load_as<Pair>(&entries[i].at[0]); };
  const auto yz = [&](int i) { return simd::load_as<Pair>(&entries[i].at[1]); };
  Pair low_xy = xy(begin), high_xy = low_xy, low_yz = yz(begin), high_yz = low_yz;
  for (int i = begin, j = end - 1; i <= j; ++i, --j) {
    low_xy = simd::min(low_xy, simd::min(xy(i), xy(j)));
    high_xy = simd::max(high_xy, simd::max(xy(i), xy(j)));
    low_yz = simd::min(low_yz, simd::min(yz(i), yz(j)));
    high_yz = simd::max(high_yz, simd::max(yz(i), yz(j)));
  }
  return {{low_xy[0], low_xy[1], low_yz[1]}, {high_xy[0], high_xy[1], high_yz[1]}, begin, end, 0};
}

// Returns where the upper half begins. It has no branch to mispredict.
int halve(Entry* entries, const Node& node) {
  int axis = 0;
  for (const int a : {1, 2})
    if (node.high[a] - node.low[a] > node.high[axis] - node.low[axis]) axis = a;
  double middle = node.low[axis] / 2 + node.high[axis] / 2;
  if (middle <= node.low[axis]) middle = node.high[axis];
  int split = node.begin;
  for (int i = node.begin; i < node.end; ++i) {
    const bool below = entries[i].at[axis] < middle;
    std::swap(entries[i], entries[split]);
    split += below;
  }
  return split;
}

// Returns the number of nodes that it added.
int grow(Entry* entries, int begin, int end, int leaf_size, Pieces& pieces) {
  std::vector<Node>& nodes = pieces.back();
  const size_t self = nodes.size();
  const Node node = nodes.emplace_back(enclose(entries, begin, end));
  if (end - begin <= leaf_size || node.low == node.high) return 1;
  const int ends[] = {begin, halve(entries, node), end};
  int sizes[2];
  if (end - begin < kWorthAThread) {
    for (const int i : {0, 1}) sizes[i] = grow(entries, ends[i], ends[i + 1], leaf_size, pieces);
  } else {
    Pieces halves[] = {Pieces(1), Pieces(1)};
    parallel_for(
        2, 2, [&](int i) { sizes[i] = grow(entries, ends[i], ends[i + 1], leaf_size, halves[i]); });
    for (Pieces& half : halves) pieces.splice(pieces.end(), half);
  }
  nodes[self].second = 1 + sizes[0];
  return 1 + sizes[0] + sizes[1];
}

}  // namespace

void KdTree::build(int size, int leaf_size) {
  Pieces pieces(1);
  nodes.reserve(grow(entries, 0, size, leaf_size, pieces));
  for (; !pieces.empty(); pieces.pop_front()) {
    for (const Node& node : pieces.front()) {
      if (node.second == 0) leaves.push_back(int(nodes.size()));
      nodes.push_back(node);
    }
  }
}

}  // namespace gridproj
