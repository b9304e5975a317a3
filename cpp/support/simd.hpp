// Vectors as wide as the instruction set that this translation unit is compiled for. Kernels are
// written once on these types; only the few operations that C++ has no operator for differ by set.
#pragma once

#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>

#if defined(__AVX2__)
// GCC 12 warns about the deliberately undefined values in its own header.
#pragma GCC diagnostic push
#if !defined(__clang__)
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#pragma GCC diagnostic ignored "-Wuninitialized"
#include <immintrin.h>
#pragma GCC diagnostic pop
#endif

namespace gridproj::simd {

#if defined(__AVX512F__)
inline constexpr int kLanes = 16;
#elif defined(__AVX2__)
inline constexpr int kLanes = 8;
#else
inline constexpr int kLanes = 4;
#endif
inline constexpr int kBytes = 4 * kLanes;

using Floats = float __attribute__((vector_size(kBytes)));
using Ints = int32_t __attribute__((vector_size(kBytes)));
using Words = uint32_t __attribute__((vector_size(kBytes)));
using Bytes = uint8_t __attribute__((vector_size(kBytes)));
using Float4 = float __attribute__((vector_size(16)));
using Mask = uint32_t;  // one bit a lane

constexpr int padded(int count, int multiple = kLanes) {
  return (count + multiple - 1) / multiple * multiple;
}

template <class Vector>
Vector load_as(const void* from) {
  Vector v;
  std::memcpy(&v, from, sizeof v);
  return v;
}
inline Floats load(const float* from) { return load_as<Floats>(from); }
inline Ints load(const int32_t* from) { return load_as<Ints>(from); }
inline Words load(const uint32_t* from) { return load_as<Words>(from); }
inline Bytes load(const uint8_t* from) { return load_as<Bytes>(from); }

// Unlike memcpy, a store through this type tells the compiler that it changes values of T alone.
template <class T, class Vector>
void store(T* to, Vector v) {
  typedef T Unaligned __attribute__((vector_size(sizeof(Vector)), aligned(alignof(T))));
  *reinterpret_cast<Unaligned*>(to) = (Unaligned)v;
}

inline Floats splat(float value) { return value - Floats{}; }
inline Ints splat(int32_t value) { return value - Ints{}; }

inline Ints iota(int32_t first = 0) {
  static constexpr int32_t kCount[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return load(kCount) + first;
}

// The first `count` lanes, or all of them.
inline Mask first_lanes(int count) { return (1u << (count < kLanes ? count : kLanes)) - 1; }

template <class Vector>
Vector min(Vector a, Vector b) {
  return a < b ? a : b;
}
template <class Vector>
Vector max(Vector a, Vector b) {
  return a > b ? a : b;
}
inline Floats abs(Floats v) { return (Floats)((Ints)v & INT32_MAX); }
inline Floats to_floats(Ints v) { return __builtin_convertvector(v, Floats); }
inline Ints to_ints(Floats v) { return __builtin_convertvector(v, Ints); }

// Folds all lanes into one, by halves.
template <class Vector, class Op>
auto reduce(Vector v, Op op) {
  if constexpr (sizeof v == 16) {
    v = op(v, __builtin_shufflevector(v, v, 2, 3, 0, 1));
    return +op(v, __builtin_shufflevector(v, v, 1, 0, 3, 2))[0];
  } else if constexpr (sizeof v == 32) {
    return reduce(
        op(__builtin_shufflevector(v, v, 0, 1, 2, 3), __builtin_shufflevector(v, v, 4, 5, 6, 7)),
        op);
  } else {
    return reduce(op(__builtin_shufflevector(v, v, 0, 1, 2, 3, 4, 5, 6, 7),
                     __builtin_shufflevector(v, v, 8, 9, 10, 11, 12, 13, 14, 15)),
                  op);
  }
}
inline auto sum(auto v) {
  return reduce(v, [](auto a, auto b) { return a + b; });
}
inline auto least(auto v) {
  return reduce(v, [](auto a, auto b) { return min(a, b); });
}
inline auto greatest(auto v) {
  return reduce(v, [](auto a, auto b) { return max(a, b); });
}

// less(a, b):         the lanes where a < b.
// rsqrt(v):           1 / sqrt(v), to 11 bits or better.
// sqrt(v):            correctly rounded.
// pack(v, mask):      the chosen lanes moved to the front; the rest is unspecified.
// stack_rows, shuffle: the two steps of columns(), below.
#if defined(__AVX512F__)

inline Mask less(Floats a, Floats b) { return _mm512_cmp_ps_mask(a, b, _CMP_LT_OQ); }
inline Mask less(Ints a, Ints b) { return _mm512_cmplt_epi32_mask((__m512i)a, (__m512i)b); }
inline Floats rsqrt(Floats v) { return _mm512_maskz_rsqrt14_ps(0xffff, v); }
inline Floats sqrt(Floats v) { return _mm512_maskz_sqrt_ps(0xffff, v); }
inline Ints pack(Ints v, Mask mask) {
  return (Ints)_mm512_mask_compress_epi32((__m512i)v, __mmask16(mask), (__m512i)v);
}
inline Floats stack_rows(auto row, int i) {
  __m512 v = _mm512_insertf32x4(_mm512_zextps128_ps512(row(i)), row(i + 4), 1);
  return _mm512_insertf32x4(_mm512_insertf32x4(v, row(i + 8), 2), row(i + 12), 3);
}
template <int kPick>
Floats shuffle(Floats a, Floats b) {
  return _mm512_maskz_shuffle_ps(0xffff, a, b, kPick);
}

#elif defined(__AVX2__)

inline Mask less(Floats a, Floats b) { return _mm256_movemask_ps((Floats)(a < b)); }
inline Mask less(Ints a, Ints b) { return _mm256_movemask_ps((Floats)(a < b)); }
inline Floats rsqrt(Floats v) { return _mm256_rsqrt_ps(v); }
inline Floats sqrt(Floats v) { return _mm256_sqrt_ps(v); }
inline Ints pack(Ints v, Mask mask) {
  static constexpr auto kSources = [] {
    std::array<uint64_t, 256> table{};
    for (int bits = 0; bits < 256; ++bits)
      for (int lane = 7; lane >= 0; --lane)
        if (bits >> lane & 1) table[bits] = table[bits] << 8 | lane;
    return table;
  }();
  const __m256i sources = _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(kSources[mask]));
  return (Ints)_mm256_permutevar8x32_epi32((__m256i)v, sources);
}
inline Floats stack_rows(auto row, int i) { return _mm256_set_m128(row(i + 4), row(i)); }
template <int kPick>
Floats shuffle(Floats a, Floats b) {
  return _mm256_shuffle_ps(a, b, kPick);
}

#else

template <class Vector>
Mask less(Vector a, Vector b) {
  return sum((a < b) & Ints{1, 2, 4, 8});
}
inline Floats sqrt(Floats v) {
  return Floats{std::sqrt(v[0]), std::sqrt(v[1]), std::sqrt(v[2]), std::sqrt(v[3])};
}
inline Floats rsqrt(Floats v) { return 1.0f / sqrt(v); }
inline Floats stack_rows(auto row, int i) { return row(i); }
template <int kPick>
Floats shuffle(Floats a, Floats b) {
  return __builtin_shufflevector(a, b, kPick & 3, kPick >> 2 & 3, 4 + (kPick >> 4 & 3),
                                 4 + (kPick >> 6));
}

#endif

// Writes the chosen lanes to `to` and counts them. It may scribble on all of to[0 .. kLanes).
template <class T, class Vector>
int append(T* to, Vector v, Mask mask) {
#if defined(__AVX2__)
  store(to, pack((Ints)v, mask));
  return std::popcount(mask);
#else
  int count = 0;
  for (int lane = 0; lane < kLanes; ++lane) {
    to[count] = v[lane];
    count += mask >> lane & 1;
  }
  return count;
#endif
}

// Transposes the Float4 rows row(0) .. row(kLanes - 1).
inline std::array<Floats, 4> columns(auto row) {
  const Floats a = stack_rows(row, 0), b = stack_rows(row, 1);
  const Floats c = stack_rows(row, 2), d = stack_rows(row, 3);
  const Floats ab_low = shuffle<0x44>(a, b), ab_high = shuffle<0xee>(a, b);
  const Floats cd_low = shuffle<0x44>(c, d), cd_high = shuffle<0xee>(c, d);
  return {shuffle<0x88>(ab_low, cd_low), shuffle<0xdd>(ab_low, cd_low),
          shuffle<0x88>(ab_high, cd_high), shuffle<0xdd>(ab_high, cd_high)};
}

}  // namespace gridproj::simd
