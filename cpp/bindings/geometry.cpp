#include "bindings/bindings.hpp"
#include "geometry/delaunay.hpp"
#include "geometry/neighbours.hpp"
#include "geometry/rasters.hpp"
#include "geometry/search.hpp"

namespace gridproj {
namespace {

py::array delaunay_edges(const Array<double>& xyz) {
  std::vector<Point> points(as_points(xyz).size);
  std::memcpy(points.data(), xyz.data(), points.size() * sizeof(Point));
  Graph graph = run(1, [&] { return delaunay(points); });
  Array<int32_t> edges({graph.offsets[graph.size] / 2, 2});
  run(1, [&, out = edges.mutable_data()]() mutable {
    for (int i = 0; i < graph.size; ++i) {
      if (i % 4096 == 4095) checkpoint();
      const std::span targets(graph.targets + graph.offsets[i],
                              graph.targets + graph.offsets[i + 1]);
      std::ranges::sort(targets);
      for (const int j : targets)
        if (i < j) *out++ = i, *out++ = j;
    }
  });
  return edges;
}

py::array nearest_rows(const py::array& references, const py::array& queries, int threads) {
  const Points known = as_points(references), asked = as_points(queries);
  Array<int32_t> rows(asked.size);
  run(threads, [&, out = rows.mutable_data()] { nearest(known, asked, out); });
  return rows;
}

py::array k_nearest_rows(const py::array& references, const py::array& queries, int k,
                         int threads) {
  const Points known = as_points(references), asked = as_points(queries);
  if (k < 1 || k > std::min(known.size, kMostNearest))
    throw std::invalid_argument("k must be from 1 to 16, and no more than the references");
  Array<int32_t> rows({asked.size, k});
  run(threads, [&, out = rows.mutable_data()] { k_nearest(known, asked, k, out); });
  return rows;
}

py::tuple compact_blocks(const py::array& xyz, int size, int threads) {
  const Points points = as_points(xyz);
  Blocks blocks = run(threads, [&] { return plan_blocks(points, size); });
  return py::make_tuple(to_array(std::move(blocks.order)), to_array(std::move(blocks.ends)),
                        to_array(std::move(blocks.bounds)));
}

py::array heights_on_triangles(const Array<double>& corners, const Array<double>& places) {
  const auto rows = [](const Array<double>& xyz) {
    return std::span(reinterpret_cast<const Point*>(xyz.data()), as_points(xyz).size);
  };
  const std::span known = rows(corners), asked = rows(places);
  Array<double> heights(asked.size());
  run(1, [&, out = heights.mutable_data()] {
    triangle_heights({known.begin(), known.end()}, asked, out);
  });
  return heights;
}

py::array with_holes_filled(const Array<uint8_t>& mask) {
  Array<uint8_t> cells({mask.shape(0), mask.shape(1)}, mask.data());
  fill_holes(cells.mutable_data(), int(mask.shape(0)), int(mask.shape(1)));
  return cells.view("bool");
}

}  // namespace

void bind_geometry(py::module_& module) {
  module.def("delaunay_edges", delaunay_edges, "points"_a);
  module.def("nearest", nearest_rows, "references"_a, "queries"_a, "threads"_a);
  module.def("k_nearest", k_nearest_rows, "references"_a, "queries"_a, "k"_a, "threads"_a);
  module.def("triangle_heights", heights_on_triangles, "corners"_a, "places"_a);
  module.def("fill_holes", with_holes_filled, "mask"_a);
  module.def("plan_blocks", compact_blocks, "points"_a, "size"_a, "threads"_a);
}

}  // namespace gridproj
