#include "bindings/bindings.hpp"
#include "support/cpu.hpp"

namespace gridproj {

Points as_points(const py::array& array) {
  if (array.ndim() == 2 && array.shape(1) == 3 && array.shape(0) < INT32_MAX) {
    const int size = int(array.shape(0));
    if (Array<float>::check_(array)) return {static_cast<const float*>(array.data()), size};
    if (Array<double>::check_(array)) return {static_cast<const double*>(array.data()), size};
  }
  throw std::invalid_argument("points must be a contiguous (n, 3) array of float32 or float64");
}

void check_signals() {
  const py::gil_scoped_acquire held;
  if (PyErr_CheckSignals() != 0) throw py::error_already_set();
}

void bind_support(py::module_& module) {
  module.def("runnable_builds", runnable_builds);

  // A cancelled call unwinds through the Python task that made it. No task raises this itself, and
  // no `except Exception` catches it.
  const py::handle cancelled =
      py::register_local_exception<Cancelled>(module, "Cancelled", PyExc_BaseException);
  const auto for_each = [cancelled](int count, const py::function& task, int threads) {
    run(threads, [&] {
      parallel_for(count, threads, [&](int i) {
        const py::gil_scoped_acquire held;
        try {
          task(i);
        } catch (const py::error_already_set& error) {
          if (error.matches(cancelled)) throw Cancelled();
          throw;
        }
      });
    });
  };
  module.def("parallel_for", for_each, "count"_a, "task"_a, "threads"_a);
}

}  // namespace gridproj
