#include <limits>

#include "bindings/bindings.hpp"
#include "geometry/neighbours.hpp"
#include "projection/kamada_kawai.hpp"
#include "projection/kmeans.hpp"
#include "projection/paths.hpp"
#include "projection/refine.hpp"
#include "projection/tree.hpp"
#include "support/stopwatch.hpp"

namespace gridproj {
namespace {

py::tuple embed_points(const py::array& xyz, std::vector<int> clusters, std::vector<int> grid,
                       bool is_compact, double alpha, int distance, uint64_t seed, int threads) {
  const Points points = as_points(xyz);
  const TreeOptions options{
      std::move(clusters), std::move(grid), is_compact, alpha, Distance(distance), seed};
  Array<int32_t> pixels({points.size, 2}), leaves(points.size);
  run(threads, [&, to = pixels.mutable_data(), leaf = leaves.mutable_data()] {
    embed(points, options, to, leaf);
  });
  return py::make_tuple(pixels, leaves);
}

py::tuple time_stages(const py::function& call) {
  StageSeconds seconds;
  stage_seconds = &seconds;
  const std::shared_ptr<void> stop(nullptr, [](void*) { stage_seconds = nullptr; });
  call();
  return py::make_tuple(seconds.kmeans, seconds.delaunay);
}

py::array kmeans_labels(const py::array& xyz, int k, double alpha, int iterations, uint64_t seed,
                        int threads) {
  const Points points = as_points(xyz);
  Array<int32_t> labels(points.size);
  run(threads, [&, out = labels.mutable_data()] {
    std::vector<int> rows = all_rows(points);
    const int cap = cluster_cap(points.size, k, alpha);
    const auto ends = balanced_kmeans(points, rows, k, cap, iterations, Random(seed)).ends;
    for (int c = 0; c < k; ++c)
      for (int i = ends[c]; i < ends[c + 1]; ++i) out[rows[i]] = c;
  });
  return labels;
}

// Distances in float32, in a unit that keeps them within its range.
struct Distances {
  Matrix<float> values;
  double unit;
};

double unit_of(const Array<double>& lengths) {
  double longest = 0;
  for (const double length : std::span(lengths.data(), lengths.size())) {
    if (!(length >= 0)) throw std::invalid_argument("graph has a negative or NaN length");
    if (std::isfinite(length)) longest = std::max(longest, length);
  }
  return longest > 0 ? longest : 1;
}

Distances from_sparse(const Array<int>& offsets, const Array<int>& targets,
                      const Array<double>& weights) {
  const int size = int(offsets.size()) - 1, *ends = offsets.data(), *to = targets.data();
  if (ends[0] != 0 || !std::is_sorted(ends, ends + size + 1) ||
      ends[size] > std::min(targets.size(), weights.size()) ||
      std::any_of(to, to + ends[size], [&](int j) { return j < 0 || j >= size; }))
    throw std::invalid_argument("graph is not a valid sparse matrix: its indices are out of range");
  const double unit = unit_of(weights);
  std::vector<Edge> edges(ends[size]);
  std::vector<float> lengths(ends[size]);
  for (int i = 0; i < size; ++i)
    for (int e = ends[i]; e < ends[i + 1]; ++e)
      edges[e] = {i, to[e]}, lengths[e] = std::abs(float(weights.data()[e] / unit));
  return {shortest_paths(from_edges(size, edges, lengths)), unit};
}

Distances from_dense(const Array<double>& matrix) {
  const int size = int(matrix.shape(0));
  Distances distances{{size, size, 0.0f}, unit_of(matrix)};
  for (int i = 0; i < size; ++i) {
    checkpoint();
    for (int j = 0; j < i; ++j) {
      const double a = matrix.data()[size_t(i) * size + j], b = matrix.data()[size_t(j) * size + i];
      if (std::abs(a - b) > 1e-4 * distances.unit)
        throw std::invalid_argument("graph is not symmetric: see row " + std::to_string(i) +
                                    ", column " + std::to_string(j));
      distances.values[i][j] = distances.values[j][i] = float(a / distances.unit);
    }
  }
  return distances;
}

py::array lay_out(auto read_distances, int sweeps, uint64_t seed) {
  double unit;
  const Layout layout = run(1, [&] {
    Distances distances = read_distances();
    unit = distances.unit;
    return kamada_kawai(std::move(distances.values), sweeps, Random(seed));
  });
  Array<double> result({layout.size, 2});
  for (int i = 0; i < 2 * layout.size; ++i) result.mutable_data()[i] = unit * layout[i % 2][i / 2];
  return result;
}

py::array all_paths(const Array<int>& offsets, const Array<int>& targets,
                    const Array<double>& weights) {
  const py::ssize_t size = offsets.size() - 1;
  Array<double> result({size, size});
  run(1, [&, out = result.mutable_data()] {
    const Distances paths = from_sparse(offsets, targets, weights);
    for (int i = 0; i < size; ++i) {
      checkpoint();
      for (int j = 0; j < size; ++j) out[i * size + j] = paths.unit * paths.values[i][j];
    }
  });
  return result;
}

// `xyz` is the layout with a third column of zeros.
py::array discretize_layout(const py::array& xyz, int grid) {
  const Points points = as_points(xyz);
  const std::vector<Cell> cells = run(1, [&] {
    const Cloud cloud = localize(points, all_rows(points), kMaxDrawnGap);
    const Matrix<float> distances = euclidean_distances(cloud);
    std::vector<Cell> placed = discretize(drop_z(cloud), grid);
    refine(placed, affinities(cloud, neighbour_radii<kWindowNeighbours>(distances), cloud.size));
    return placed;
  });
  return Array<int32_t>({points.size, 2}, &cells[0].row);
}

}  // namespace

void bind_projection(py::module_& module) {
  const auto dense = [](const Array<double>& matrix, int sweeps, uint64_t seed) {
    return lay_out([&] { return from_dense(matrix); }, sweeps, seed);
  };
  const auto sparse = [](const Array<int>& offsets, const Array<int>& targets,
                         const Array<double>& weights, int sweeps, uint64_t seed) {
    return lay_out([&] { return from_sparse(offsets, targets, weights); }, sweeps, seed);
  };
  module.def("embed", embed_points, "points"_a, "clusters"_a, "grid"_a, "is_compact"_a, "alpha"_a,
             "distance"_a, "seed"_a, "threads"_a);
  module.def("time_stages", time_stages, "call"_a);
  module.def("cluster_cap", cluster_cap, "size"_a, "k"_a, "alpha"_a);
  module.def("balanced_kmeans", kmeans_labels, "points"_a, "k"_a, "alpha"_a, "iterations"_a,
             "seed"_a, "threads"_a);
  module.def("shortest_paths", all_paths, "offsets"_a, "targets"_a, "weights"_a);
  module.def("discretize", discretize_layout, "points"_a, "grid"_a);
  module.def("kamada_kawai_dense", dense, "matrix"_a, "sweeps"_a, "seed"_a);
  module.def("kamada_kawai_sparse", sparse, "offsets"_a, "targets"_a, "weights"_a, "sweeps"_a,
             "seed"_a);
}

}  // namespace gridproj
