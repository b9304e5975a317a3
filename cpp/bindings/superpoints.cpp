#include "bindings/bindings.hpp"
#include "geometry/features.hpp"
#include "geometry/ground.hpp"
#include "geometry/voxels.hpp"
#include "superpoints/graph.hpp"
#include "superpoints/pool.hpp"

namespace gridproj {
namespace {

py::tuple voxelize_points(const py::array& xyz, double side, int threads) {
  const Points points = as_points(xyz);
  Voxels voxels = run(threads, [&] { return voxelize(points, {side, side, side}); });
  return py::make_tuple(to_array<int32_t>(std::move(voxels.of_point), {points.size}),
                        to_array<double>(std::move(voxels.centres), {voxels.count, 3}),
                        to_array<int32_t>(std::move(voxels.sizes), {voxels.count}));
}

py::tuple describe_points(const py::array& xyz, int k, int threads) {
  const Points points = as_points(xyz);
  Array<int32_t> neighbours({points.size, k});
  Array<float> shapes({points.size, kShapeFeatures});
  run(threads, [&, rows = neighbours.mutable_data(), out = shapes.mutable_data()] {
    describe_neighbourhoods(points, k, rows, out);
  });
  return py::make_tuple(neighbours, shapes);
}

py::array point_heights(const py::array& xyz, double side, int threads) {
  const Points points = as_points(xyz);
  Array<float> heights(points.size);
  run(threads, [&, out = heights.mutable_data()] { height_above_ground(points, side, out); });
  return heights;
}

VoxelGraph as_graph(const Array<double>& centres, const Array<int32_t>& sizes,
                    const Array<int32_t>& neighbours) {
  return {int(sizes.size()), reinterpret_cast<const Point*>(centres.data()), sizes.data(),
          neighbours.data(), int(neighbours.shape(1))};
}

py::array partition_voxels(const Array<double>& centres, const Array<int32_t>& sizes,
                           const Array<int32_t>& neighbours,
                           const std::vector<Array<float>>& arrays, double spatial, int count,
                           int threads) {
  const VoxelGraph graph = as_graph(centres, sizes, neighbours);
  std::vector<Table> tables;
  for (const auto& values : arrays)
    tables.push_back({values.data(), int(values.size() / graph.size)});
  return to_array(run(threads, [&] { return partition(graph, tables, spatial, count); }));
}

py::tuple pool_groups(const Array<float>& table, const Array<int32_t>& groups, bool with_winners,
                      int threads) {
  const int count = int(groups.shape(0)), size = int(groups.shape(1)),
            columns = int(table.shape(1));
  uint32_t highest = 0;
  for (const uint32_t row : std::span(groups.data(), groups.size()))
    highest = std::max(highest, row);
  if (highest >= table.shape(0) || size == 0 || columns % 4 != 0)
    throw std::invalid_argument(
        "groups must hold rows of the table, and its columns come in fours");
  Array<float> maxima({count, columns});
  Array<int64_t> winners({with_winners ? count : 0, columns});
  run(threads, [&, in = table.data(), rows = groups.data(), out = maxima.mutable_data(),
                who = with_winners ? winners.mutable_data() : nullptr] {
    group_max(in, columns, rows, count, size, out, who);
  });
  return py::make_tuple(maxima, winners);
}

py::tuple link_superpoints(const Array<double>& centres, const Array<int32_t>& sizes,
                           const Array<int32_t>& neighbours, const Array<int32_t>& labels,
                           int count, int samples, double floor, uint64_t seed, int threads) {
  const VoxelGraph graph = as_graph(centres, sizes, neighbours);
  SuperpointGraph g = run(threads, [&, of_voxel = labels.data()] {
    return superpoint_graph(graph, of_voxel, count, samples, floor, Random(seed));
  });
  return py::make_tuple(to_array(std::move(g.centroids)), to_array(std::move(g.spreads)),
                        to_array(std::move(g.sizes)), to_array(std::move(g.samples)),
                        to_array(std::move(g.edges)), to_array(std::move(g.edge_features)));
}

}  // namespace

void bind_superpoints(py::module_& module) {
  module.def("point_spacing", [](const py::array& xyz, uint64_t seed, int threads) {
    const Points points = as_points(xyz);
    return run(threads, [&] { return point_spacing(points, Random(seed)); });
  });
  module.def("voxelize", voxelize_points);
  module.def("describe_neighbourhoods", describe_points);
  module.def("height_above_ground", point_heights);
  module.def("group_max", pool_groups);
  module.def("partition", partition_voxels);
  module.def("superpoint_graph", link_superpoints);
}

}  // namespace gridproj
