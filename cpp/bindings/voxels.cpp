#include "geometry/voxels.hpp"

#include "bindings/bindings.hpp"
#include "geometry/columns.hpp"
#include "geometry/features.hpp"
#include "geometry/ground.hpp"

namespace gridproj {
namespace {

py::tuple voxelize_points(const py::array& xyz, const Point& sides, int threads) {
  const Points points = as_points(xyz);
  Voxels voxels = run(threads, [&] { return voxelize(points, sides); });
  return py::make_tuple(to_array<int32_t>(std::move(voxels.of_point), {points.size}),
                        to_array<double>(std::move(voxels.centres), {voxels.count, 3}),
                        to_array<int32_t>(std::move(voxels.sizes), {voxels.count}));
}

py::array lowest_rows(const py::array& xyz, double side) {
  const Points points = as_points(xyz);
  return to_array(run(1, [&] { return lowest_points(points, side); }));
}

py::array member_rows(const py::array& xyz, const Array<int32_t>& of_point, int size,
                      bool by_height, int threads) {
  const Points points = as_points(xyz);
  const int count = 1 + std::ranges::max(std::span(of_point.data(), points.size));
  Array<int32_t> rows({count, size});
  run(threads, [&, in = of_point.data(), out = rows.mutable_data()] {
    voxel_members(points, in, count, size, by_height, out);
  });
  return rows;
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

py::tuple describe_voxels(const py::array& xyz, double side, int k, int threads) {
  const Points points = as_points(xyz);
  Array<int32_t> neighbours({points.size, k});
  Array<float> features({points.size, kLocalFeatures});
  run(threads, [&, rows = neighbours.mutable_data(), out = features.mutable_data()] {
    describe_level(points, side, k, rows, out);
  });
  return py::make_tuple(neighbours, features);
}

py::array heights_in_columns(const py::array& xyz, double width, double unit, int threads) {
  const Points points = as_points(xyz);
  Array<float> features({points.size, kColumnFeatures});
  run(threads, [&, out = features.mutable_data()] { column_heights(points, width, unit, out); });
  return features;
}

py::array point_heights(const py::array& xyz, double side, int threads) {
  const Points points = as_points(xyz);
  Array<float> heights(points.size);
  run(threads, [&, out = heights.mutable_data()] { height_above_ground(points, side, out); });
  return heights;
}

double spacing_of(const py::array& xyz, uint64_t seed, int threads) {
  const Points points = as_points(xyz);
  return run(threads, [&] { return point_spacing(points, Random(seed)); });
}

}  // namespace

void bind_voxels(py::module_& module) {
  module.def("point_spacing", spacing_of, "points"_a, "seed"_a, "threads"_a);
  module.def("voxelize", voxelize_points, "points"_a, "sides"_a, "threads"_a);
  module.def("lowest_points", lowest_rows, "points"_a, "side"_a);
  module.def("voxel_members", member_rows, "points"_a, "of_point"_a, "size"_a, "by_height"_a,
             "threads"_a);
  module.def("describe_neighbourhoods", describe_points, "points"_a, "k"_a, "threads"_a);
  module.def("describe_level", describe_voxels, "points"_a, "side"_a, "k"_a, "threads"_a);
  module.def("column_heights", heights_in_columns, "points"_a, "width"_a, "unit"_a, "threads"_a);
  module.def("height_above_ground", point_heights, "points"_a, "side"_a, "threads"_a);
}

}  // namespace gridproj
