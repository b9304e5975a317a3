// Neighbours within one small cloud, by brute force.
#pragma once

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

// Links two points when either is within the other's radius.
Graph radius_graph(const Matrix<float>& distances, const float* radii);

}  // namespace gridproj
