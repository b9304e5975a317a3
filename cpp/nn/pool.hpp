#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace gridproj {

// For each of `count` groups of `size` row numbers: the greatest value of each of the table's
// columns, which come in fours, and if `winners` is not null, the row that has it.
void group_max(const float* table, int columns, const int32_t* groups, int count, int size,
               float* maxima, int32_t* winners);

// The backward pass of that: adds each maximum's gradient to the table, in its winner's row.
void add_to_winners(const float* gradient, const int32_t* winners, int count, int columns,
                    float* table);

// The greatest of some row numbers. A negative one counts as greater than any other.
uint32_t highest_row(std::span<const int32_t> rows);

struct FloatTable {
  const float* values;
  size_t width;
};

// As numpy.hstack, which is several times slower on rows this short.
void join_tables(std::span<const FloatTable> tables, size_t rows, float* joined);

}  // namespace gridproj
