// Both methods lower a node's row of distances to another row plus the way there, for a whole
// vector of sources at once. Neither has Dijkstra's branches.
#include "projection/paths.hpp"

#include <limits>

#include "support/parallel.hpp"

namespace gridproj {
namespace {

using namespace simd;
constexpr int kMaxCubic = 384;  // nodes, up to which Floyd-Warshall is faster

// Floats that are not negative order as integers do, and those compare faster.
Floats shorter(Floats a, Floats b) { return (Floats)min((Ints)a, (Ints)b); }

// Calls visit(first column, vectors as a constant) on strips narrow enough to stay in registers.
template <int kVectors, int kWidth>
void for_each_strip(int columns, auto visit, int first = 0) {
  for (; first + kVectors * kWidth <= columns; first += kVectors * kWidth)
    visit(first, std::integral_constant<int, kVectors>());
  if constexpr (kVectors > 1) for_each_strip<kVectors - 1, kWidth>(columns, visit, first);
}

// Floyd-Warshall on 16-bit lengths, of which twice as many fit a vector. `paths` has room for a
// whole number of blocks.
constexpr int kPivots = 4;
constexpr int16_t kNoPath = INT16_MAX / 2;
void floyd_warshall(Matrix<int16_t>& paths, int size) {
  using Shorts = int16_t __attribute__((vector_size(kBytes)));
  constexpr int kShorts = kBytes / 2;
  const size_t stride = paths.stride;
  int16_t* const all = paths[0];
  // Once a block's pivots know the paths through each other, any row takes them all in one go.
  for (int block = 0; block < size; block += kPivots) {
    for_each_strip<3, kShorts>(paths.stride, [&](int first, auto vectors) {
      Shorts pivots[kPivots][vectors];
      int16_t* const pivot_rows = all + block * stride;
      int among[kPivots][kPivots];
      for (int p = 0; p < kPivots; ++p) {
        std::copy_n(pivot_rows + p * stride + block, kPivots, among[p]);
        for (int v = 0; v < vectors; ++v)
          pivots[p][v] = load_as<Shorts>(pivot_rows + p * stride + first + v * kShorts);
      }
#pragma GCC unroll 4
      for (int via = 0; via < kPivots; ++via) {
#pragma GCC unroll 4
        for (int p = 0; p < kPivots; ++p) {
          if (p == via) continue;
          for (int v = 0; v < vectors; ++v)
            pivots[p][v] = min(pivots[p][v], pivots[via][v] + int16_t(among[p][via]));
          for (int q = via + 1; q < kPivots; ++q)
            among[p][q] = std::min(among[p][q], among[p][via] + among[via][q]);
        }
      }
      for (int16_t* row = all; row < all + size * stride; row += stride) {
        const int16_t to[kPivots] = {row[block], row[block + 1], row[block + 2], row[block + 3]};
        for (int v = 0; v < vectors; ++v) {
          Shorts best = load_as<Shorts>(row + first + v * kShorts);
          for (int p = 0; p < kPivots; ++p) best = min(best, pivots[p][v] + to[p]);
          store(row + first + v * kShorts, best);
        }
      }
    });
  }
}

}  // namespace

// Bellman-Ford. Sweeping to and fro along the graph settles in a few rounds, so the work is about
// quadratic.
Matrix<float> shortest_paths(const Graph& graph) {
  Matrix<float> paths(graph.size, graph.size, std::numeric_limits<float>::infinity());
  for (int node = 0; node < graph.size; ++node) paths[node][node] = 0;
  const std::vector<int> order = breadth_first_order(graph);
  for_each_strip<8, kLanes>(paths.stride, [&](int first, auto vectors) {
    Buffer<int> stale(graph.size, 1);
    for (bool forward = true, changed = true; std::exchange(changed, false); forward = !forward) {
      for (int step = 0; step < graph.size; ++step) {
        if (step % 256 == 0) checkpoint();
        const int node = order[forward ? step : graph.size - 1 - step];
        if (!std::exchange(stale[node], 0)) continue;
        const int begin = graph.offsets[node], end = graph.offsets[node + 1];
        float* const row = paths[node] + first;
        Floats best[vectors];
        for (int v = 0; v < vectors; ++v) best[v] = load(row + v * kLanes);
        for (int e = begin; e < end; ++e) {
          const float* via = paths[graph.targets[e]] + first;
          for (int v = 0; v < vectors; ++v)
            best[v] = shorter(best[v], load(via + v * kLanes) + graph.lengths[e]);
        }
        Mask fell = 0;  // by more than the order of the additions could explain
        for (int v = 0; v < vectors; ++v) {
          fell |= less(best[v] * 1.000001f, load(row + v * kLanes));
          store(row + v * kLanes, best[v]);
        }
        if (!fell) continue;
        changed = true;
        for (int e = begin; e < end; ++e) stale[graph.targets[e]] = 1;
      }
    }
  });
  return paths;
}

Matrix<float> rounded_shortest_paths(const Graph& graph, float longest) {
  const int size = graph.size;
  if (size > kMaxCubic) return shortest_paths(graph);
  Matrix<int16_t> steps(padded(size, kPivots), size, kNoPath);
  const float scale = kNoPath / longest;
  for (int node = 0; node < size; ++node) {
    int16_t* const row = steps[node];
    for (int e = graph.offsets[node], end = graph.offsets[node + 1]; e < end; ++e)
      row[graph.targets[e]] = int16_t(std::min(graph.lengths[e], longest) * scale + 0.5f);
    row[node] = 0;
  }
  floyd_warshall(steps, size);
  Matrix<float> paths(size, size);
  using Narrow = int16_t __attribute__((vector_size(2 * kLanes)));
  for (int node = 0; node < size; ++node) {
    for (int i = 0; i < size; i += kLanes) {
      const Ints wide = __builtin_convertvector(load_as<Narrow>(steps[node] + i), Ints);
      store(paths[node] + i, to_floats(wide) * (1 / scale));
    }
  }
  return paths;
}

}  // namespace gridproj
