#include "bindings/bindings.hpp"
#include "geometry/placement.hpp"

namespace gridproj {
namespace {

constexpr int kSurfaceColumns = sizeof(Surface) / sizeof(float);

py::tuple surfaces_around(const py::array& xyz, int k, int threads) {
  const Points points = as_points(xyz);
  Array<int32_t> neighbours({points.size, k});
  Array<float> table({points.size, kSurfaceColumns}), gaps(points.size);
  auto* surfaces = reinterpret_cast<Surface*>(table.mutable_data());
  run(threads, [&, rows = neighbours.mutable_data(), out = gaps.mutable_data()] {
    describe_surfaces(points, k, rows, surfaces, out);
  });
  return py::make_tuple(neighbours, table, gaps);
}

py::array placements(const Array<float>& points, const Array<float>& coarse,
                     const Array<int32_t>& coarse_rows, const Array<float>& fine,
                     const Array<int32_t>& fine_rows) {
  const py::ssize_t count = points.size() / 3;
  if (coarse_rows.size() != count || fine_rows.size() != count)
    throw std::invalid_argument("each point needs one row of each sample");
  check_rows(coarse_rows, coarse.size() / kSurfaceColumns);
  check_rows(fine_rows, fine.size() / kSurfaceColumns);
  Array<float> features({count, py::ssize_t(kPlacementFeatures)});
  const auto* wide = reinterpret_cast<const Surface*>(coarse.data());
  const auto* narrow = reinterpret_cast<const Surface*>(fine.data());
  run(1, [&, out = features.mutable_data()] {
    for (py::ssize_t i = 0; i < count; ++i)
      describe_placement(points.data() + 3 * i, wide[coarse_rows.data()[i]],
                         narrow[fine_rows.data()[i]], out + i * kPlacementFeatures);
  });
  return features;
}

}  // namespace

void bind_surfaces(py::module_& module) {
  module.def("describe_surfaces", surfaces_around, "points"_a, "k"_a, "threads"_a);
  module.def("describe_placements", placements, "points"_a, "coarse"_a, "coarse_rows"_a, "fine"_a,
             "fine_rows"_a);
}

}  // namespace gridproj
