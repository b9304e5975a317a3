#include "geometry/placement.hpp"

#include <algorithm>
#include <cmath>

namespace gridproj {
namespace {

using Vector = std::array<float, 3>;
constexpr float kLeastRadius = 1e-3f, kFarthest = 4;  // the latter in radii of a surface

float dot(const Vector& a, const Vector& b) { return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]; }

Vector offset(const float* point, const Vector& from, float radius) {
  const float scale = 1 / std::max(radius, kLeastRadius);
  Vector gap;
  for (int a = 0; a < 3; ++a)
    gap[a] = std::clamp((point[a] - from[a]) * scale, -kFarthest, kFarthest);
  return gap;
}

}  // namespace

void describe_placement(const float* point, const Surface& coarse, const Surface& fine,
                        float* features) {
  const Vector from_point = offset(point, coarse.point, coarse.radius),
               from_coarse = offset(point, coarse.centre, coarse.radius),
               from_fine = offset(point, fine.centre, fine.radius),
               between = offset(fine.centre.data(), coarse.centre, coarse.radius);
  for (int a = 0; a < 3; ++a) {
    *features++ = 2 * from_point[a];
    *features++ = from_coarse[a];
    *features++ = from_fine[a];
    *features++ = 2 * fine.normal[a] * fine.normal[a];
    *features++ = 2 * point[a];
  }
  // Heights count outwards, from the middle of the object.
  const float outwards = dot(coarse.normal, coarse.centre) < 0 ? -4 : 4;
  const float agreement = dot(coarse.normal, fine.normal);
  const float height = outwards * dot(from_coarse, coarse.normal);
  for (const float value : {height, std::abs(height), outwards * dot(between, coarse.normal),
                            (agreement < 0 ? -outwards : outwards) * dot(from_fine, fine.normal),
                            2 * std::abs(agreement) - 1, 3 * fine.linearity, 3 * fine.scattering,
                            3 * coarse.linearity, 3 * coarse.scattering})
    *features++ = value;
}

}  // namespace gridproj
