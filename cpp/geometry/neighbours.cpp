#include "geometry/neighbours.hpp"

#include "support/parallel.hpp"

namespace gridproj {

using namespace simd;

Matrix<float> euclidean_distances(const Cloud& cloud) {
  const int size = cloud.size;
  Matrix<float> distances(size, size);
  for (int i = 0; i < size; ++i) {
    if (i % 256 == 255) checkpoint();
    const float x = cloud[0][i], y = cloud[1][i], z = cloud[2][i];
    for (int j = 0; j < size; j += kLanes) {
      const Floats dx = load(cloud[0] + j) - x, dy = load(cloud[1] + j) - y;
      const Floats dz = load(cloud[2] + j) - z, square = dx * dx + dy * dy + dz * dz;
      store(distances[i] + j, iota(j) < size ? square * rsqrt(square + 1e-30f) : splat(1e30f));
    }
  }
  return distances;
}

Graph radius_graph(const Matrix<float>& distances, const float* radii) {
  const int size = distances.rows;
  std::vector<Edge> edges;
  for (int i = 0; i < size; ++i) {
    if (i % 256 == 255) checkpoint();
    for (int j = 0; j < i; j += kLanes) {
      const Mask beyond = less(max(load(radii + j), splat(radii[i])), load(distances[i] + j));
      for (Mask near = ~beyond & first_lanes(i - j); near; near &= near - 1)
        edges.emplace_back(i, j + std::countr_zero(near));
    }
  }
  return from_edges(size, edges);
}

}  // namespace gridproj
