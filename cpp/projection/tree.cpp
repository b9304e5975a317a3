#include "projection/tree.hpp"

#include "projection/kmeans.hpp"
#include "projection/mosaic.hpp"
#include "projection/order.hpp"
#include "support/parallel.hpp"
#include "support/stopwatch.hpp"

namespace gridproj {
namespace {

// Of KMeans. Twice as many add 0.001 to the recall, or 0.003 where clusters are small.
constexpr int kIterations = 8, kCompactIterations = 16;

struct Branch {
  std::span<int> rows;
  Cell cell;  // in the image made of all levels above this node
};

// Starting a thread must be worth it, and the matrices of all running nodes must fit in 4 GiB.
int useful_threads(int points, size_t largest_drawing) {
  const size_t bytes = 12 * largest_drawing * largest_drawing;
  return int(std::min<size_t>(points / 512, (size_t{4} << 30) / bytes));
}

int64_t pixels_below(const TreeOptions& options, size_t level) {
  int64_t side = 1;
  for (size_t i = level + 1; i < options.grid.size(); ++i) side *= options.grid[i];
  return side * side;
}

Clusters split(const Points& points, const Branch& node, int k, const TreeOptions& options,
               size_t level, const Random& random) {
  const int64_t cap = cluster_cap(int(node.rows.size()), k, options.alpha);
  const int fitting = int(std::min(cap, pixels_below(options, level)));
  const int iterations = options.is_compact ? kCompactIterations : kIterations;
  return timed(&StageSeconds::kmeans,
               [&] { return balanced_kmeans(points, node.rows, k, fitting, iterations, random); });
}

// Clusters and draws each node, and returns all their children.
std::vector<Branch> next_level(const Points& points, const std::vector<Branch>& nodes,
                               const std::vector<int>& first_child, const TreeOptions& options,
                               size_t level) {
  const int grid = options.grid[level];
  std::vector<Branch> children(first_child.back());
  const int threads = useful_threads(points.size, options.clusters[level]);
  parallel_for(int(nodes.size()), threads, [&](int n) {
    const Branch& node = nodes[n];
    const Random random = Random(options.seed).fork(level).fork(n);
    const int k = first_child[n + 1] - first_child[n];
    auto [ends, centers] = split(points, node, k, options, level, random);
    const std::vector<Cell> cells = draw(std::move(centers), grid, options.distance, random);
    for (int c = 0; c < k; ++c)
      children[first_child[n] + c] = {node.rows.subspan(ends[c], ends[c + 1] - ends[c]),
                                      within(node.cell, grid, cells[c])};
  });
  return children;
}

struct Output {
  int32_t *pixels, *leaves;

  void write(size_t row, Cell pixel, int leaf) const {
    pixels[2 * row] = pixel.row, pixels[2 * row + 1] = pixel.column, leaves[row] = leaf;
  }
};

void draw_leaves(const Points& points, const std::vector<Branch>& nodes, const TreeOptions& options,
                 Output output) {
  size_t largest = 1;
  for (const Branch& node : nodes) largest = std::max(largest, node.rows.size());
  const int grid = options.grid.back();
  parallel_for(int(nodes.size()), useful_threads(points.size, largest), [&](int n) {
    const Branch& node = nodes[n];
    const std::vector<Cell> cells = draw(localize(points, node.rows, kMaxDrawnGap), grid,
                                         options.distance, Random(options.seed).fork(-1).fork(n));
    for (size_t i = 0; i < cells.size(); ++i)
      output.write(node.rows[i], within(node.cell, grid, cells[i]), n);
  });
}

// The last two levels together.
void draw_mosaics(const Points& points, const std::vector<Branch>& nodes,
                  const std::vector<int>& first_child, const TreeOptions& options, Output output) {
  const size_t level = options.clusters.size() - 1;
  const int grid = options.grid[level], side = options.grid.back();
  const int largest = std::max(options.clusters[level], side * side);
  parallel_for(int(nodes.size()), useful_threads(points.size, largest), [&](int n) {
    const Branch& node = nodes[n];
    const Random random = Random(options.seed).fork(level).fork(n);
    const int k = first_child[n + 1] - first_child[n];
    Clusters clusters = split(points, node, k, options, level, random);
    const std::vector<int> ends = clusters.ends;
    const std::vector<Cell> cells =
        mosaic(points, node.rows, std::move(clusters), grid, side, options.distance, random);
    for (int c = 0; c < k; ++c)
      for (int i = ends[c]; i < ends[c + 1]; ++i)
        output.write(node.rows[i], within(node.cell, grid * side, cells[i]), first_child[n] + c);
  });
}

}  // namespace

void embed(const Points& points, const TreeOptions& options, int32_t* pixels, int32_t* leaves) {
  std::vector<int> rows = canonical_order(points);
  std::vector<Branch> nodes = {{rows, {0, 0}}};
  for (size_t level = 0; level < options.clusters.size(); ++level) {
    std::vector<int> first_child = {0};
    for (const Branch& node : nodes)
      first_child.push_back(first_child.back() +
                            std::min(options.clusters[level], int(node.rows.size())));
    if (options.is_compact && level + 1 == options.clusters.size())
      return draw_mosaics(points, nodes, first_child, options, {pixels, leaves});
    nodes = next_level(points, nodes, first_child, options, level);
  }
  draw_leaves(points, nodes, options, {pixels, leaves});
}

}  // namespace gridproj
