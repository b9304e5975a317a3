#include "bindings/bindings.hpp"
#include "superpoints/graph.hpp"

namespace gridproj {
namespace {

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

py::tuple link_superpoints(const Array<double>& centres, const Array<int32_t>& sizes,
                           const Array<int32_t>& neighbours, const Array<int32_t>& ids, int count,
                           int samples, double floor, uint64_t seed, int threads) {
  const VoxelGraph graph = as_graph(centres, sizes, neighbours);
  SuperpointGraph g = run(threads, [&, of_voxel = ids.data()] {
    return superpoint_graph(graph, of_voxel, count, samples, floor, Random(seed));
  });
  return py::make_tuple(to_array(std::move(g.centroids)), to_array(std::move(g.spreads)),
                        to_array(std::move(g.sizes)), to_array(std::move(g.samples)),
                        to_array(std::move(g.edges)), to_array(std::move(g.edge_features)));
}

}  // namespace

void bind_superpoints(py::module_& module) {
  module.def("partition", partition_voxels, "centres"_a, "sizes"_a, "neighbours"_a, "tables"_a,
             "spatial"_a, "count"_a, "threads"_a);
  module.def("superpoint_graph", link_superpoints, "centres"_a, "sizes"_a, "neighbours"_a, "ids"_a,
             "count"_a, "samples"_a, "floor"_a, "seed"_a, "threads"_a);
}

}  // namespace gridproj
