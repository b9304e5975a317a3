// From users' coordinates, of any size and anywhere, to well-scaled float32.
#pragma once

#include <array>
#include <span>
#include <variant>

#include "geometry/predicates.hpp"
#include "support/arrays.hpp"

namespace gridproj {

// Rows of x, y, z, all finite.
struct Points {
  std::variant<const float*, const double*> xyz;
  int size;

  Point operator[](size_t row) const {
    return std::visit([=](auto* p) { return Point{p[3 * row], p[3 * row + 1], p[3 * row + 2]}; },
                      xyz);
  }
};

// The given rows, centred on their mean and scaled into [-1, 1]. Empty gaps more than `max_gap`
// times as wide as all that they separate are narrowed to that, so that a far outlier or island
// leaves the rest its precision. `unit` gets the length that becomes 1, in proportion.
Cloud localize(const Points& points, std::span<const int> rows, double max_gap,
               double* unit = nullptr);

struct Moments {
  std::array<float, 3> mean;
  std::array<std::array<float, 3>, 3> covariance;
};
Moments moments(const Cloud& cloud, int begin, int end);

// Centres the cloud and turns it so that x is its longest axis and z its shortest.
void align_to_principal_axes(Cloud& cloud);

}  // namespace gridproj
