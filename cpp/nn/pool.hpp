#pragma once

#include <cstddef>
#include <cstdint>

namespace gridproj {

// For each of `count` groups of `size` row numbers: the greatest value of each of the table's
// columns, which come in fours, and if `winners` is not null, the row that has it.
void group_max(const float* table, int columns, const int32_t* groups, int count, int size,
               float* maxima, int32_t* winners);

// The backward pass of that: adds each maximum's gradient to the table, in its winner's row.
void add_to_winners(const float* gradient, const int32_t* winners, int count, int columns,
                    float* table);

}  // namespace gridproj
