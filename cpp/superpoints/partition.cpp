// Most merges are between a few voxels, so they happen block by block, in cache and in parallel.
// What is left is merged as a whole.
#include "superpoints/partition.hpp"

#include <numeric>

#include "superpoints/regions.hpp"

namespace gridproj {
namespace {

constexpr int kBlockSize = 4096;
// A block keeps this share of its voxels as regions, or this many times its share of the count if
// that is more, so that the count can go to the blocks that need it.
constexpr double kKept = 0.08, kSpare = 2.5;

std::vector<int> numbers_below(int count) {
  std::vector<int> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

// A region for each voxel of a block, and the links among them.
Regions voxel_regions(const VoxelGraph& graph, const std::vector<Table>& tables, double spatial,
                      int begin, int end) {
  // Positions count from a typical voxel, which keeps them precise whatever strays there are.
  Point sample[] = {graph.centres[graph.size / 4], graph.centres[graph.size / 2],
                    graph.centres[graph.size / 4 * 3]};
  std::ranges::sort(sample);
  int columns = 3;
  for (const Table& table : tables) columns += table.columns;
  const int quads = (columns + 3) / 4, size = end - begin;
  Regions block{quads,
                std::vector<simd::Float4>(size_t(size) * quads),
                {graph.sizes + begin, graph.sizes + end},
                std::vector<Link>(size * VoxelGraph::kLinks + 1)};
  size_t links = 0;
  for (int v = begin; v < end; ++v) {
    float* out = reinterpret_cast<float*>(&block.means[size_t(v - begin) * quads]);
    for (int a = 0; a < 3; ++a)
      *out++ = float(std::clamp((graph.centres[v][a] - sample[1][a]) * spatial, -1e8, 1e8));
    for (const Table& table : tables)
      for (int c = 0; c < table.columns; ++c) *out++ = table.values[size_t(v) * table.columns + c];
    for (const int n : graph.linked(v)) {
      block.links[links] = {v - begin, n - begin, 1};
      links += unsigned(n - begin) < unsigned(size);
    }
  }
  block.links.resize(links);
  return block;
}

Regions joined(std::vector<Regions> blocks) {
  Regions all{blocks[0].quads, {}, {}, {}};
  size_t links = 0, size = 0;
  for (const Regions& block : blocks) links += block.links.size(), size += block.size();
  all.links.reserve(links), all.means.reserve(size * all.quads);
  for (Regions& block : blocks) {
    all.means.insert(all.means.end(), block.means.begin(), block.means.end());
    all.weights.insert(all.weights.end(), block.weights.begin(), block.weights.end());
    all.links.insert(all.links.end(), block.links.begin(), block.links.end());
    block = {};
  }
  return all;
}

}  // namespace

std::vector<int> partition(const VoxelGraph& graph, const std::vector<Table>& tables,
                           double spatial, int count) {
  const double kept = std::clamp(kSpare * count / graph.size, kKept, 1.0);
  std::vector<Regions> blocks((graph.size + kBlockSize - 1) / kBlockSize);
  std::vector<int> firsts(blocks.size() + 1), local(graph.size), labels(graph.size);
  parallel_ranges(graph.size, kBlockSize, [&](int begin, int end) {
    Regions block = voxel_regions(graph, tables, spatial, begin, end);
    std::vector<int> own = numbers_below(end - begin);
    block.add_up_links();
    block.merge(int(std::ceil(kept * block.size())), own);
    std::ranges::copy(own, local.begin() + begin);
    firsts[begin / kBlockSize + 1] = block.size();
    blocks[begin / kBlockSize] = block;  // a copy has no room to spare
  });
  std::partial_sum(firsts.begin(), firsts.end(), firsts.begin());

  parallel_ranges(graph.size, kBlockSize, [&](int begin, int end) {
    const int first = firsts[begin / kBlockSize];
    std::vector<Link>& links = blocks[begin / kBlockSize].links;
    for (Link& link : links) link.a += first, link.b += first;
    for (int v = begin; v < end; ++v) {
      labels[v] = first + local[v];
      for (const int n : graph.linked(v)) {
        if (unsigned(n - begin) < unsigned(end - begin)) continue;
        const int other = firsts[n / kBlockSize] + local[n];
        if (links.empty() || links.back().a != labels[v] || links.back().b != other)
          links.push_back({labels[v], other, 0});
        ++links.back().weight;
      }
    }
    links.shrink_to_fit();
  });
  local = std::vector<int>();
  Regions regions = joined(std::move(blocks));
  regions.add_up_links();
  regions.merge(count, labels);
  return labels;
}

}  // namespace gridproj
