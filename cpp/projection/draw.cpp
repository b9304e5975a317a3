#include "projection/draw.hpp"

#include <numeric>

#include "geometry/delaunay.hpp"
#include "geometry/neighbours.hpp"
#include "projection/paths.hpp"
#include "projection/refine.hpp"
#include "projection/stress.hpp"
#include "support/stopwatch.hpp"

namespace gridproj {
namespace {

constexpr int kKnnNeighbours = 20;  // as in Table 5
constexpr float kLongestPath = 4;   // in a cloud whose longest side is 1
constexpr int kSweeps = 3;  // from the principal axes; refine() gains more than others would

// Parts repeated points, and takes planes and lattices off the ties that only slow exact arithmetic
// can call. It is about a hundredth of the spacing.
void jitter(Cloud& cloud, Random& random) {
  const float amount = 0.02f / std::sqrt(float(cloud.size));
  for (int i = 0; i < cloud.size; ++i) {
    const uint64_t bits = random.next();
    for (int a = 0; a < 3; ++a) cloud[a][i] += amount * 0x1p-15f * float(int16_t(bits >> 16 * a));
  }
}

Graph triangulate(const Cloud& cloud) {
  std::vector<Point> points(cloud.size);
  for (int i = 0; i < cloud.size; ++i) points[i] = {cloud[0][i], cloud[1][i], cloud[2][i]};
  return timed(&StageSeconds::delaunay, [&] { return delaunay(points); });
}

Matrix<float> target_distances(const Cloud& cloud, Matrix<float> euclidean, Distance distance,
                               float hop) {
  if (distance == Distance::kEuclidean) return euclidean;
  Graph graph = distance == Distance::kKnn
                    ? radius_graph(euclidean, neighbour_radii<kKnnNeighbours>(euclidean))
                    : triangulate(cloud);
  graph.lengths = Buffer<float>(graph.offsets[graph.size]);
  for (int i = 0; i < graph.size; ++i)
    for (int e = graph.offsets[i], end = graph.offsets[i + 1]; e < end; ++e)
      graph.lengths[e] = distance == Distance::kHops ? hop : euclidean[i][graph.targets[e]];
  euclidean = {0, 0};  // in a large drawing, as big as the paths to come
  return rounded_shortest_paths(graph, kLongestPath);
}

}  // namespace

Sketch sketch(Cloud& cloud, Distance distance, Random random) {
  align_to_principal_axes(cloud);
  jitter(cloud, random);
  Matrix<float> euclidean = euclidean_distances(cloud);
  Buffer<float> radii = neighbour_radii<kWindowNeighbours>(euclidean);
  const float radius = std::accumulate(radii + 0, radii + cloud.size, 1e-6f) / float(cloud.size);

  // No two points can end up nearer than one cell, which is about half that radius.
  const Stress stress(target_distances(cloud, std::move(euclidean), distance, radius), radius / 2,
                      kLongestPath);
  Layout layout = drop_z(cloud);
  for (int sweep = 0; sweep < kSweeps; ++sweep) stress.sweep(layout);
  return {std::move(layout), std::move(radii)};
}

std::vector<Cell> draw(Cloud cloud, int grid, Distance distance, Random random) {
  auto [layout, radii] = sketch(cloud, distance, random);
  std::vector<Cell> cells = discretize(std::move(layout), grid);
  refine(cells, affinities(cloud, radii, cloud.size));
  return cells;
}

}  // namespace gridproj
