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

void nearest(const Points& references, const Points& queries, int32_t* rows) {
  // In float32, measured from the first reference in units of their spread.
  const Point origin = references[0];
  double reach = 1e-300;
  for (int i = 0; i < references.size; ++i)
    for (int a = 0; a < 3; ++a)
      reach = std::max(reach, std::abs(references[i][a] / 2 - origin[a] / 2));
  const auto near_origin = [&](const Points& points, int first, int size) {
    Cloud cloud(size);
    for (int i = 0; i < size; ++i)
      for (int a = 0; a < 3; ++a)
        cloud[a][i] =
            float(std::clamp((points[first + i][a] / 2 - origin[a] / 2) / reach, -1e3, 1e3));
    return cloud;
  };
  const Cloud known = near_origin(references, 0, references.size);

  constexpr int kTask = 4096, kVectors = 4;
  parallel_ranges(queries.size, kTask, [&](int first, int end) {
    const int size = end - first;
    const Cloud asked = near_origin(queries, first, size);
    for (int i = 0; i < size; i += kVectors * kLanes) {
      Cheapest<kVectors> block(asked, i);
      for (int j = 0; j < known.size; ++j) block.offer(known, j, 0);
      std::memcpy(rows + first + i, block.choice,
                  std::min<size_t>(sizeof block.choice, 4 * (size - i)));
    }
  });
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
