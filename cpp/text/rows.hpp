// Lines of numbers, as in XYZ, CSV, OBJ, OFF and ASCII PLY files.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace gridproj {

enum CellKind : uint8_t {
  kNumber,
  kLongInteger,  // too long for a double to hold exactly
  kEmpty,
  kText,
};

struct Rows {
  std::vector<double> values;         // of all cells, row after row; NaN where there is no number
  std::vector<uint8_t> kinds;         // beside `values`
  std::vector<int64_t> spans;         // if asked for: where each cell begins and ends in the text
  std::vector<int64_t> firsts = {0};  // row r is values[firsts[r] .. firsts[r + 1])
  std::vector<int64_t> offsets;  // where each row begins in the text, then where reading stopped
  int64_t decimal_point = -1, decimal_comma = -1;  // where one of each stands in the text
};

// Reads up to `max_rows` rows from `start` on. Cells are split at `delimiter`, or at any run of
// blanks if that is a space, and may be in double quotes, even over lines. Empty rows and comments
// (#, // or %) are passed over. A comma inside a cell is a decimal comma.
Rows parse_rows(std::string_view text, size_t start, size_t max_rows, char delimiter, bool spans);

}  // namespace gridproj
