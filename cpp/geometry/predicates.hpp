// Exact signs of geometric determinants. Coordinates must be whole numbers within +-2^60.
#pragma once

#include <array>

namespace gridproj {

using Point = std::array<double, 3>;

// The sign of det[b - a, c - a, d - a].
int orientation(const Point& a, const Point& b, const Point& c, const Point& d);

// For a positively oriented a, b, c, d: 1 if q is inside their sphere, 0 on it, -1 outside.
int in_sphere(const Point& a, const Point& b, const Point& c, const Point& d, const Point& q);

}  // namespace gridproj
