#include "geometry/predicates.hpp"

#include <cmath>
#include <cstdint>

namespace gridproj {
namespace {

// A two's-complement integer of 320 bits: room for a fifth-degree determinant of 62-bit values.
struct Wide {
  static constexpr int kLimbs = 5;
  using Double = unsigned __int128;
  std::array<uint64_t, kLimbs> limbs{};

  Wide() = default;
  explicit Wide(int64_t value) {
    limbs.fill(value < 0 ? ~uint64_t{0} : 0);
    limbs[0] = value;
  }
  Wide plus(const Wide& other, bool negated) const {
    Wide result;
    Double carry = negated;
    for (int i = 0; i < kLimbs; ++i, carry >>= 64) {
      carry += Double(limbs[i]) + (negated ? ~other.limbs[i] : other.limbs[i]);
      result.limbs[i] = uint64_t(carry);
    }
    return result;
  }
  Wide operator+(const Wide& other) const { return plus(other, false); }
  Wide operator-(const Wide& other) const { return plus(other, true); }
  Wide operator*(const Wide& other) const {
    Wide result;
    for (int i = 0; i < kLimbs; ++i) {
      Double carry = 0;
      for (int j = 0; i + j < kLimbs; ++j, carry >>= 64) {
        carry += Double(limbs[i]) * other.limbs[j] + result.limbs[i + j];
        result.limbs[i + j] = uint64_t(carry);
      }
    }
    return result;
  }
  int sign() const { return int64_t(limbs.back()) < 0 ? -1 : limbs != Wide().limbs; }
};

// Evaluating a formula on these adds up the sizes of its terms, which bounds its rounding error.
struct Magnitude {
  double value;
  Magnitude operator+(Magnitude other) const { return {value + other.value}; }
  Magnitude operator-(Magnitude other) const { return {value + other.value}; }
  Magnitude operator*(Magnitude other) const { return {value * other.value}; }
};

template <class T>
using Row = std::array<T, 3>;

template <class T>
T determinant(const Row<T>& a, const Row<T>& b, const Row<T>& c) {
  return a[0] * (b[1] * c[2] - b[2] * c[1]) - a[1] * (b[0] * c[2] - b[2] * c[0]) +
         a[2] * (b[0] * c[1] - b[1] * c[0]);
}

// With each row's squared length as a fourth column, and negated.
template <class T>
T determinant(const Row<T>& a, const Row<T>& b, const Row<T>& c, const Row<T>& d) {
  const auto lift = [](const Row<T>& r) { return r[0] * r[0] + r[1] * r[1] + r[2] * r[2]; };
  return (lift(a) * determinant(b, c, d) - lift(b) * determinant(a, c, d)) +
         (lift(c) * determinant(a, b, d) - lift(d) * determinant(a, b, c));
}

// The sign of the determinant of `points - origin`: in doubles where those are sure of it.
template <class... Points>
int sign_of_determinant(const Point& origin, const Points&... points) {
  const auto evaluate = [&](auto difference) {
    return determinant(std::array{difference(points[0], origin[0]),
                                  difference(points[1], origin[1]),
                                  difference(points[2], origin[2])}...);
  };
  const double value = evaluate([](double a, double b) { return a - b; });
  const double size = evaluate([](double a, double b) { return Magnitude{std::abs(a - b)}; }).value;
  constexpr double kRounding = 32 * 0x1p-53;  // no term is rounded more than 16 times
  if (std::abs(value) > kRounding * size || size < 0x1p53) return (value > 0) - (value < 0);
  return evaluate([](double a, double b) { return Wide(int64_t(a) - int64_t(b)); }).sign();
}

}  // namespace

int orientation(const Point& a, const Point& b, const Point& c, const Point& d) {
  return sign_of_determinant(a, b, c, d);
}

int in_sphere(const Point& a, const Point& b, const Point& c, const Point& d, const Point& q) {
  return sign_of_determinant(a, b, c, d, q);
}

}  // namespace gridproj
