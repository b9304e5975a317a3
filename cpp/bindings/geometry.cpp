#include "bindings/bindings.hpp"
#include "geometry/delaunay.hpp"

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

}  // namespace

void bind_geometry(py::module_& module) { module.def("delaunay_edges", delaunay_edges); }

}  // namespace gridproj
