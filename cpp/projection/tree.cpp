#include "projection/tree.hpp"

#include <numeric>

#include "projection/kmeans.hpp"
#include "support/parallel.hpp"
#include "support/stopwatch.hpp"

namespace gridproj {
namespace {

constexpr int kIterations = 8;  // of KMeans; twice as many add 0.002 to the recall

struct Node {
  std::span<int> rows;
  Cell cell;  // in the image made of all levels above this node
};

// Starting a thread must be worth it, and the matrices of all running nodes must fit in 4 GiB.
int useful_threads(int points, size_t largest_drawing) {
  const size_t bytes = 12 * largest_drawing * largest_drawing;
  return int(std::min<size_t>(points / 512, (size_t{4} << 30) / bytes));
}

Cell within(Cell parent, int grid, Cell cell) {
  return {parent.row * grid + cell.row, parent.column * grid + cell.column};
}

}  // namespace

void embed(const Points& points, const TreeOptions& options, int32_t* pixels, int32_t* leaves) {
  std::vector<int> rows(points.size);
  std::iota(rows.begin(), rows.end(), 0);
  std::vector<Node> nodes = {{rows, {0, 0}}};
  const Random root(options.seed);

  for (size_t level = 0; level < options.clusters.size(); ++level) {
    const int grid = options.grid[level], branching = options.clusters[level];
    std::vector<int> first_child = {0};
    for (const Node& node : nodes)
      first_child.push_back(first_child.back() + std::min(branching, int(node.rows.size())));
    std::vector<Node> children(first_child.back());
    parallel_for(int(nodes.size()), useful_threads(points.size, branching), [&](int n) {
      const Node& node = nodes[n];
      const Random random = root.fork(level).fork(n);
      const int k = first_child[n + 1] - first_child[n];
      auto [ends, centers] = timed(&StageSeconds::kmeans, [&] {
        return balanced_kmeans(points, node.rows, k, options.alpha, kIterations, random);
      });
      const std::vector<Cell> cells = draw(std::move(centers), grid, options.distance, random);
      for (int c = 0; c < k; ++c)
        children[first_child[n] + c] = {node.rows.subspan(ends[c], ends[c + 1] - ends[c]),
                                        within(node.cell, grid, cells[c])};
    });
    nodes = std::move(children);
  }

  size_t largest = 1;
  for (const Node& node : nodes) largest = std::max(largest, node.rows.size());
  const int grid = options.grid.back();
  parallel_for(int(nodes.size()), useful_threads(points.size, largest), [&](int n) {
    const Node& node = nodes[n];
    const std::vector<Cell> cells = draw(localize(points, node.rows, kMaxDrawnGap), grid,
                                         options.distance, root.fork(-1).fork(n));
    for (size_t i = 0; i < cells.size(); ++i) {
      const size_t row = node.rows[i];
      const Cell pixel = within(node.cell, grid, cells[i]);
      pixels[2 * row] = pixel.row, pixels[2 * row + 1] = pixel.column;
      leaves[row] = n;
    }
  });
}

}  // namespace gridproj
