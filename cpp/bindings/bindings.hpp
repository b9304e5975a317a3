// What the binding files share. Arguments are checked in Python before they come here.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <numeric>
#include <span>
#include <vector>

#include "geometry/frame.hpp"
#include "nn/pool.hpp"
#include "support/parallel.hpp"

namespace gridproj {

namespace py = pybind11;
using namespace py::literals;

template <class T>
using Array = py::array_t<T, py::array::c_style | py::array::forcecast>;

// `array` must be (n, 3), C-contiguous, and float32 or float64.
Points as_points(const py::array& array);

inline std::vector<int> all_rows(const Points& points) {
  std::vector<int> rows(points.size);
  std::iota(rows.begin(), rows.end(), 0);
  return rows;
}

inline void check_rows(const Array<int32_t>& rows, py::ssize_t count) {
  if (highest_row(std::span(rows.data(), rows.size())) >= count)
    throw std::invalid_argument("an index is outside the rows of its table");
}

// An array that takes over the memory of a Buffer or a vector.
template <class T, class Values>
Array<T> to_array(Values&& values, std::vector<py::ssize_t> shape) {
  const auto* owned = new Values(std::move(values));
  const py::capsule owner(owned, [](void* p) { delete static_cast<Values*>(p); });
  return Array<T>(shape, reinterpret_cast<const T*>(owned->data()), owner);
}
template <class T>
Array<T> to_array(std::vector<T>&& values) {
  const py::ssize_t size = values.size();
  return to_array<T>(std::move(values), {size});
}

void check_signals();

// Runs `work` without the GIL, on up to `threads` threads, until it ends or the user presses
// Ctrl-C.
auto run(int threads, auto work) {
  const py::gil_scoped_release released;
  const Job job(threads, check_signals);
  return work();
}

void bind_support(py::module_& module);
void bind_geometry(py::module_& module);
void bind_projection(py::module_& module);
void bind_superpoints(py::module_& module);
void bind_voxels(py::module_& module);
void bind_blocks(py::module_& module);
void bind_surfaces(py::module_& module);
void bind_nn(py::module_& module);
void bind_text(py::module_& module);

}  // namespace gridproj
