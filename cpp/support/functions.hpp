// Logarithms and exponentials of whole vectors, to about six digits.
#pragma once

#include <numbers>

#include "support/simd.hpp"

namespace gridproj::simd {

// Of finite numbers from 1 up. The exponent is split off, and the series of atanh does the rest.
inline Floats log(Floats v) {
  constexpr int32_t kRootOfHalf = 0x3f3504f3;
  const Ints exponent = ((Ints)v - kRootOfHalf) >> 23;
  const Floats rest = (Floats)((Ints)v - (exponent << 23));
  const Floats s = (rest - 1) / (rest + 1), s2 = s * s;
  return to_floats(exponent) * std::numbers::ln2_v<float> +
         s * (2 + s2 * (2.0f / 3 + s2 * (2.0f / 5 + s2 * (2.0f / 7))));
}

// It stops growing at a billion.
inline Floats asinh(Floats v) {
  const Floats size = min(abs(v), splat(1e9f)), value = log(size + sqrt(size * size + 1));
  return v < 0 ? -value : value;
}

// Of numbers from -80 to 0. A power of two is split off, and Taylor's series does the rest.
inline Floats exp(Floats v) {
  const Ints power = to_ints(v * std::numbers::log2e_v<float> - 0.5f);
  const Floats r = v - to_floats(power) * std::numbers::ln2_v<float>;
  Floats series = splat(1.0f / 720);
  for (const float term : {1.0f / 120, 1.0f / 24, 1.0f / 6, 0.5f, 1.0f, 1.0f})
    series = series * r + term;
  return series * (Floats)((power + 127) << 23);
}

}  // namespace gridproj::simd
