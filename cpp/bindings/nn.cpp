#include "bindings/bindings.hpp"
#include "nn/pool.hpp"

namespace gridproj {
namespace {

py::tuple pool_groups(const Array<float>& table, const Array<int32_t>& groups, bool with_winners,
                      int threads) {
  const int count = int(groups.shape(0)), size = int(groups.shape(1)),
            columns = int(table.shape(1));
  check_rows(groups, table.shape(0));
  if (size == 0 || columns % 4 != 0)
    throw std::invalid_argument("a group cannot be empty, and the table's columns come in fours");
  Array<float> maxima({count, columns});
  Array<int32_t> winners({with_winners ? count : 0, columns});
  run(threads, [&, in = table.data(), rows = groups.data(), out = maxima.mutable_data(),
                who = with_winners ? winners.mutable_data() : nullptr] {
    group_max(in, columns, rows, count, size, out, who);
  });
  return py::make_tuple(maxima, winners);
}

py::array unpool_gradient(const Array<float>& gradient, const Array<int32_t>& winners, int rows) {
  const int count = int(gradient.shape(0)), columns = int(gradient.shape(1));
  check_rows(winners, rows);
  Array<float> table({rows, columns});
  run(1, [&, in = gradient.data(), who = winners.data(), out = table.mutable_data()] {
    std::fill_n(out, size_t(rows) * columns, 0.0f);
    add_to_winners(in, who, count, columns, out);
  });
  return table;
}

// As numpy.hstack, which is several times slower on rows this short.
py::array side_by_side(const std::vector<Array<float>>& tables) {
  const py::ssize_t rows = tables.at(0).shape(0);
  py::ssize_t width = 0;
  for (const auto& table : tables) {
    if (table.shape(0) != rows) throw std::invalid_argument("the tables must have equal lengths");
    width += table.shape(1);
  }
  Array<float> joined({rows, width});
  std::vector<std::pair<const float*, py::ssize_t>> parts;
  for (const auto& table : tables) parts.emplace_back(table.data(), table.shape(1));
  run(1, [&, out = joined.mutable_data()]() mutable {
    for (py::ssize_t row = 0; row < rows; ++row)
      for (const auto& [values, count] : parts) out = std::copy_n(values + row * count, count, out);
  });
  return joined;
}

}  // namespace

void bind_nn(py::module_& module) {
  module.def("group_max", pool_groups, "table"_a, "groups"_a, "with_winners"_a, "threads"_a);
  module.def("side_by_side", side_by_side, "tables"_a);
  module.def("group_max_backward", unpool_gradient, "gradient"_a, "winners"_a, "rows"_a);
}

}  // namespace gridproj
