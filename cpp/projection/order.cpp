// Sorts along a slanting line, on which no two points of a lattice or a plane tie: by radix on
// their rounded places, and then exactly among those that round alike.
#include "projection/order.hpp"

#include <bit>
#include <numeric>

#include "support/parallel.hpp"

namespace gridproj {
namespace {

constexpr int kRowBits = 32, kMostDigitBits = 11;

// An eighth, so that the difference of two stays finite.
double along(const auto* p) { return 0.125 * p[0] + 0.0772542486 * p[1] + 0.0471404521 * p[2]; }

// Of entries with a key in their upper half.
void radix_sort(Buffer<uint64_t>& entries, int size, int digits, int bits) {
  Buffer<uint64_t> sorted(size);
  for (int shift = kRowBits; shift < kRowBits + digits * bits; shift += bits) {
    checkpoint();
    const auto digit = [&](int i) { return entries[i] >> shift & ((1u << bits) - 1); };
    std::vector<int> starts((1 << bits) + 1);
    for (int i = 0; i < size; ++i) ++starts[digit(i) + 1];
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    for (int i = 0; i < size; ++i) sorted[starts[digit(i)]++] = entries[i];
    std::swap(entries, sorted);
  }
}

template <class T>
void sort_rows(const T* xyz, std::span<int> rows) {
  const int size = int(rows.size());
  const auto place = [&](int row) { return along(xyz + 3 * size_t(row)); };
  double low = place(rows[0]), high = low;
  for (const int row : rows) low = std::min(low, place(row)), high = std::max(high, place(row));
  if (size <= 32 || !(high - low > 1e-290)) {
    const auto key = [&](int row) {
      const T* p = xyz + 3 * size_t(row);
      return std::tuple(along(p), p[0], p[1], p[2], row);
    };
    if (!std::ranges::is_sorted(rows, {}, key)) std::ranges::sort(rows, {}, key);
    return;
  }

  const int wanted = std::min(int(std::bit_width(unsigned(size))) + 6, 30);
  const int digits = (wanted + kMostDigitBits - 1) / kMostDigitBits, bits = wanted / digits;
  const double scale = ((1 << digits * bits) - 1) / (high - low);
  Buffer<uint64_t> entries(size);
  for (int i = 0; i < size; ++i)
    entries[i] = uint64_t(int((place(rows[i]) - low) * scale)) << kRowBits | uint32_t(rows[i]);
  radix_sort(entries, size, digits, bits);
  for (int i = 0; i < size; ++i) rows[i] = int(uint32_t(entries[i]));
  for (int first = 0, end = 1; first < size; first = end++) {
    while (end < size && entries[end] >> kRowBits == entries[first] >> kRowBits) ++end;
    if (end - first > 1) sort_rows(xyz, rows.subspan(first, end - first));
  }
}

}  // namespace

std::vector<int> canonical_order(const Points& points) {
  std::vector<int> rows(points.size);
  std::iota(rows.begin(), rows.end(), 0);
  std::visit([&](const auto* xyz) { sort_rows(xyz, rows); }, points.xyz);
  return rows;
}

}  // namespace gridproj
