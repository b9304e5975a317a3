#include "geometry/search.hpp"

#include "geometry/kd_tree.hpp"

namespace gridproj {
namespace {

double square_to_box(const Point& point, const Point& low, const Point& high) {
  double square = 0;
  for (int a = 0; a < 3; ++a) {
    const double gap = std::max({low[a] - point[a], point[a] - high[a], 0.0});
    square += gap * gap;
  }
  return std::min(square, 1e300);
}

struct Query {
  const KdTree& tree;
  Point at;
  int k;
  int32_t* rows;
  double squares[kMostNearest];

  void offer(const KdTree::Entry& entry) {
    const double square = square_to_box(at, entry.at, entry.at);
    if (square >= squares[k - 1]) return;
    int rank = k - 1;
    for (; rank > 0 && squares[rank - 1] > square; --rank)
      squares[rank] = squares[rank - 1], rows[rank] = rows[rank - 1];
    squares[rank] = square, rows[rank] = int32_t(entry.row);
  }

  void visit(int id) {
    const KdTree::Node& node = tree.nodes[id];
    if (node.second == 0) {  // only a leaf of equal points is longer than this
      for (int i = node.begin; i < std::min(node.end, node.begin + kMostNearest); ++i)
        offer(tree.entries[i]);
      return;
    }
    const int children[] = {id + 1, id + node.second};
    double gaps[2];
    for (const int i : {0, 1})
      gaps[i] = square_to_box(at, tree.nodes[children[i]].low, tree.nodes[children[i]].high);
    const int nearer = gaps[1] < gaps[0];
    for (const int i : {nearer, 1 - nearer})
      if (gaps[i] < squares[k - 1]) visit(children[i]);
  }
};

}  // namespace

void k_nearest(const Points& references, const Points& queries, int k, int32_t* rows) {
  const KdTree tree(references.size, kMostNearest, [&](int row) { return references[row]; });
  parallel_ranges(queries.size, 2048, [&](int begin, int end) {
    for (int i = begin; i < end; ++i) {
      Query query{tree, queries[i], k, rows + size_t(i) * k, {}};
      std::ranges::fill(query.squares, INFINITY);
      // Queries come in order of place, so the last one's answers bound this one's search.
      if (i > begin) {
        double bound = 0;
        for (const int row : std::span(query.rows - k, k)) {
          const Point known = references[row];
          bound = std::max(bound, square_to_box(query.at, known, known));
        }
        std::ranges::fill(query.squares, bound * (1 + 1e-9) + 1e-300);
      }
      query.visit(0);
    }
  });
}

Blocks plan_blocks(const Points& points, int size) {
  const KdTree tree(points.size, size, [&](int row) {
    const Point point = points[row];
    return Point{point[0], point[1], 0};
  });
  Blocks blocks{std::vector<int32_t>(points.size), {}, {}};
  for (int i = 0; i < points.size; ++i) blocks.order[i] = int32_t(tree.entries[i].row);
  for (const int leaf : tree.leaves) {
    const KdTree::Node& node = tree.nodes[leaf];
    blocks.ends.push_back(node.end);
    for (const double bound : {node.low[0], node.low[1], node.high[0], node.high[1]})
      blocks.bounds.push_back(bound);
  }
  return blocks;
}

}  // namespace gridproj
