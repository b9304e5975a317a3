#include "nn/pool.hpp"

#include "support/arrays.hpp"

namespace gridproj {
namespace {

// Pools as many columns as a vector holds.
template <class Vector>
void pool(const float* table, size_t columns, const int32_t* group, int size, float* maxima,
          int32_t* winners) {
  Vector best = simd::load_as<Vector>(table + group[0] * columns);
  auto winner = decltype(best < best){} + group[0];
  for (int i = 1; i < size; ++i) {
    const Vector row = simd::load_as<Vector>(table + group[i] * columns);
    winner = row > best ? decltype(winner){} + group[i] : winner;
    best = simd::max(row, best);
  }
  simd::store(maxima, best);
  if (winners) simd::store(winners, winner);
}

}  // namespace

void group_max(const float* table, int columns, const int32_t* groups, int count, int size,
               float* maxima, int32_t* winners) {
  parallel_ranges(count, 8192, [&](int begin, int end) {
    for (size_t g = begin; g < size_t(end); ++g) {
      for (int c = 0; c < columns;) {
        const bool is_wide = c + simd::kLanes <= columns;
        const size_t out = g * columns + c;
        (is_wide ? pool<simd::Floats> : pool<simd::Float4>)(table + c, columns, groups + g * size,
                                                            size, maxima + out,
                                                            winners ? winners + out : nullptr);
        c += is_wide ? simd::kLanes : 4;
      }
    }
  });
}

void add_to_winners(const float* gradient, const int32_t* winners, int count, int columns,
                    float* table) {
  for (int g = 0; g < count; ++g, gradient += columns, winners += columns)
    for (int c = 0; c < columns; ++c) table[size_t(winners[c]) * columns + c] += gradient[c];
}

uint32_t highest_row(std::span<const int32_t> rows) {
  uint32_t highest = 0;
  for (const uint32_t row : rows) highest = std::max(highest, row);
  return highest;
}

void join_tables(std::span<const FloatTable> tables, size_t rows, float* joined) {
  for (size_t row = 0; row < rows; ++row)
    for (const auto& [values, width] : tables)
      joined = std::copy_n(values + row * width, width, joined);
}

}  // namespace gridproj
