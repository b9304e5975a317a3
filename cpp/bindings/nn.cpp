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
    std::memset(out, 0, sizeof(float) * rows * columns);
    add_to_winners(in, who, count, columns, out);
  });
  return table;
}

py::array side_by_side(const std::vector<Array<float>>& tables) {
  const py::ssize_t rows = tables.at(0).shape(0);
  py::ssize_t width = 0;
  for (const auto& table : tables) {
    if (table.shape(0) != rows) throw std::invalid_argument("the tables must have equal lengths");
    width += table.shape(1);
  }
  Array<float> joined({rows, width});
  std::vector<FloatTable> parts;
  for (const auto& table : tables) parts.push_back({table.data(), size_t(table.shape(1))});
  run(1, [&, out = joined.mutable_data()] { join_tables(parts, rows, out); });
  return joined;
}

}  // namespace

void bind_nn(py::module_& module) {
  module.def("group_max", pool_groups, "table"_a, "groups"_a, "with_winners"_a, "threads"_a);
  module.def("side_by_side", side_by_side, "tables"_a);
  module.def("group_max_backward", unpool_gradient, "gradient"_a, "winners"_a, "rows"_a);
}

}  // namespace gridproj
