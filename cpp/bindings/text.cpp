#include "bindings/bindings.hpp"
#include "text/rows.hpp"

namespace gridproj {

void bind_text(py::module_& module) {
  const auto parse = [](const py::bytes& data, size_t start, size_t max_rows, char delimiter,
                        bool spans) {
    const std::string_view text = data;
    Rows rows = run(1, [&] { return parse_rows(text, start, max_rows, delimiter, spans); });
    return py::make_tuple(to_array(std::move(rows.values)), to_array(std::move(rows.kinds)),
                          to_array(std::move(rows.spans)), to_array(std::move(rows.firsts)),
                          to_array(std::move(rows.offsets)), rows.decimal_point,
                          rows.decimal_comma);
  };
  module.def("parse_rows", parse, "data"_a, "start"_a, "max_rows"_a, "delimiter"_a, "spans"_a);
}

}  // namespace gridproj
