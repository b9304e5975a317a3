// Neighbours in a small cloud, by brute force.
#pragma once

#include "geometry/frame.hpp"
#include "geometry/graph.hpp"
#include "support/arrays.hpp"

namespace gridproj {

// Between all pairs. Columns past the last point are huge.
Matrix<float> euclidean_distances(const Cloud& cloud);

// Each point's distance to its kth nearest other point, or to its farthest if there are fewer.
template <int k>
Buffer<float> neighbour_radii(const Matrix<float>& distances) {
  using namespace simd;
  const int size = distances.rows;
  Buffer<float> radii(size);
  for (int i = 0; i < size; i += kLanes) {
    if (size > 256) checkpoint();
    Ints nearest[k + 1];  // sorted, the point itself first; positive floats order as integers do
    for (Ints& rank : nearest) rank = splat(INT32_MAX);
    for (int j = 0; j < size; ++j) {
      const Ints distance = (Ints)load(distances[j] + i);
#pragma GCC unroll 32
      for (int rank = k; rank > 0; --rank)
        nearest[rank] = min(nearest[rank], max(nearest[rank - 1], distance));
      nearest[0] = min(nearest[0], distance);
    }
    Ints last = nearest[0];
#pragma GCC unroll 32
    for (int rank = 1; rank <= k; ++rank) last = rank < size ? nearest[rank] : last;
    store(radii + i, iota(i) < size ? (Floats)last : Floats{});
  }
  return radii;
}

// For a block of points held in registers, the site that has cost least of those offered so far.
template <int kVectors>
struct Cheapest {
  Cheapest(const Cloud& points, int first) {
    for (int v = 0; v < kVectors; ++v) {
      const int i = std::min(first + v * simd::kLanes, points.size);
      x[v] = simd::load(points[0] + i), y[v] = simd::load(points[1] + i),
      z[v] = simd::load(points[2] + i);
      best[v] = simd::splat(1e30f);
    }
  }

  // The cost is the squared distance plus the price.
  void offer(const Cloud& sites, int site, float price) {
    for (int v = 0; v < kVectors; ++v) {
      const simd::Floats dx = x[v] - sites[0][site], dy = y[v] - sites[1][site],
                         dz = z[v] - sites[2][site];
      const simd::Floats cost = price + dx * dx + dy * dy + dz * dz;
      choice[v] = cost < best[v] ? simd::splat(site) : choice[v];
      best[v] = simd::min(cost, best[v]);
    }
  }

  simd::Floats x[kVectors], y[kVectors], z[kVectors], best[kVectors];
  simd::Ints choice[kVectors] = {};
};

// For each query, the row of the nearest reference. The time is that of all pairs.
void nearest(const Points& references, const Points& queries, int32_t* rows);

// Links two points when either is within the other's radius.
Graph radius_graph(const Matrix<float>& distances, const float* radii);

}  // namespace gridproj
