#include "geometry/features.hpp"

#include "geometry/knn.hpp"
#include "support/functions.hpp"

namespace gridproj {
namespace {

using namespace simd;
using Symmetric = Floats[3][3];

// A neighbourhood's principal axes.
struct Spread {
  Floats mean[3];       // from the point
  Floats deviation[3];  // along each axis, in units of `size`
  Symmetric axes;       // in columns
  Floats size;
};

std::array<Floats, 4> offset_to(const Neighbourhoods& found, int rank) {
  auto offset = columns([&](int lane) { return found.places[found.slots[rank][lane]]; });
  for (int a = 0; a < 3; ++a) offset[a] -= found.at[a];
  return offset;
}

// Jacobi's rotations, which unlike the closed form stay accurate on lines and planes, and
// vectorise. Leaves the eigenvalues on the diagonal, and the eigenvectors in the columns of `axes`.
void diagonalise(Symmetric& c, Symmetric& axes) {
  for (int a = 0; a < 3; ++a)
    for (int b = 0; b < 3; ++b) axes[a][b] = splat(float(a == b));
  for (int sweep = 0; sweep < 4; ++sweep) {
#pragma GCC unroll 3
    for (int p = 0; p < 3; ++p) {
      const int q = (p + 1) % 3, r = (p + 2) % 3;
      const Floats off = abs(c[p][q]) > 1e-12f ? c[p][q] : Floats{}, half = (c[q][q] - c[p][p]) / 2;
      const Floats tan =
          (half < 0 ? -off : off) / (abs(half) + sqrt(half * half + off * off + 1e-30f));
      const Floats cos = 1.0f / sqrt(1.0f + tan * tan), sin = tan * cos;
      const auto turn = [&](Floats& a, Floats& b) {
        b = sin * std::exchange(a, cos * a - sin * b) + cos * b;
      };
      c[p][p] -= tan * off, c[q][q] += tan * off;
      c[p][q] = c[q][p] = Floats{};
      turn(c[r][p], c[r][q]);
      c[p][r] = c[r][p], c[q][r] = c[r][q];
      for (auto& row : axes) turn(row[p], row[q]);
    }
  }
}

Spread principal_spread(const Neighbourhoods& found) {
  Floats sums[3] = {}, products[3][3] = {};
  for (int rank = 0; rank < kNeighbours; ++rank) {
    const auto offset = offset_to(found, rank);
    for (int a = 0; a < 3; ++a) {
      sums[a] += offset[a];
      for (int b = 0; b <= a; ++b) products[a][b] += offset[a] * offset[b];
    }
  }
  const Floats trace = products[0][0] + products[1][1] + products[2][2] + 1e-36f;
  const Floats scale = 1.0f / trace;
  Symmetric c;
  for (int a = 0; a < 3; ++a)
    for (int b = 0; b <= a; ++b)
      c[a][b] = c[b][a] = (products[a][b] - sums[a] * (sums[b] / (kNeighbours + 1))) * scale;
  Spread spread;
  diagonalise(c, spread.axes);
  spread.size = sqrt(min(trace, splat(1e36f)) / (kNeighbours + 1));
  for (int a = 0; a < 3; ++a) {
    spread.mean[a] = sums[a] / (kNeighbours + 1);
    spread.deviation[a] = sqrt(max(c[a][a], Floats{}));
  }
  return spread;
}

std::array<Floats, kShapeFeatures> shape_of(const Spread& spread) {
  const auto& s = spread.deviation;
  Floats reach[3] = {};  // how far the axes reach along x, y and z together
  for (int a = 0; a < 3; ++a)
    for (int b = 0; b < 3; ++b) reach[b] += s[a] * s[a] * abs(spread.axes[b][a]);
  const Floats s1 = max(s[0], max(s[1], s[2])), s3 = min(s[0], min(s[1], s[2]));
  const Floats s2 = max(min(s[0], s[1]), min(max(s[0], s[1]), s[2])), scale = 1.0f / (s1 + 1e-12f);
  const Floats length =
      sqrt(reach[0] * reach[0] + reach[1] * reach[1] + reach[2] * reach[2] + 1e-24f);
  return {(s1 - s2) * scale, (s2 - s3) * scale, s3 * scale, reach[2] / length};
}

// `sides` is the length of the neighbourhood's unit.
std::array<Floats, kReachFeatures> reach_of(const Neighbourhoods& found, int k, float sides) {
  std::array<Floats, kReachFeatures> features;
  Floats rise = splat(-INFINITY), fall = rise;
  for (int rank = 0; rank < k; ++rank) {
    const auto [x, y, z, unused] = offset_to(found, rank);
    rise = max(rise, z), fall = max(fall, -z);
    const bool is_last = rank == k - 1;
    if (rank == 4 || is_last) {
      features[2 * is_last] = asinh(3 * sides * rise) / 2;
      features[2 * is_last + 1] = asinh(3 * sides * fall) / 2;
    }
    if (rank == 2 || is_last)
      features[4 + is_last] = log(1 + min(sides * sqrt(x * x + y * y + z * z), splat(1e9f))) - 1;
  }
  return features;
}

std::array<Floats, 3> normal_of(const Spread& spread) {
  std::array<Floats, 3> normal = {};
  Floats least = splat(INFINITY);
  for (int a = 0; a < 3; ++a) {
    const auto is_normal = spread.deviation[a] < least;
    least = min(least, spread.deviation[a]);
    for (int b = 0; b < 3; ++b) normal[b] = is_normal ? spread.axes[b][a] : normal[b];
  }
  return normal;
}

std::array<Floats, kPlaneFeatures> plane_of(const Spread& spread, float sides) {
  const auto normal = normal_of(spread);
  Floats least = splat(INFINITY), up = normal[2], below = {};
  for (int a = 0; a < 3; ++a) {
    least = min(least, spread.deviation[a]);
    below += spread.mean[a] * normal[a];
  }
  const float fine = 20 * sides;
  return {abs(up), asinh(least * spread.size * fine) / 2,
          asinh((up < 0 ? below : -below) * fine) / 2, asinh(-spread.mean[2] * fine) / 2};
}

void write_rows(const Neighbourhoods& found, const auto& features, int stride, float* table) {
  for (int lane = 0; lane < found.count; ++lane)
    for (size_t f = 0; f < features.size(); ++f)
      table[size_t(found.rows[lane]) * stride + f] = features[f][lane];
}

}  // namespace

void describe_neighbourhoods(const Points& points, int k, int32_t* neighbours, float* shapes) {
  for_each_neighbourhood(points, [&](const Neighbourhoods& found) {
    write_neighbours(found, k, neighbours);
    write_rows(found, shape_of(principal_spread(found)), kShapeFeatures, shapes);
  });
}

void describe_level(const Points& points, double side, int k, int32_t* neighbours,
                    float* features) {
  for_each_neighbourhood(points, [&](const Neighbourhoods& found) {
    write_neighbours(found, k, neighbours);
    const Spread spread = principal_spread(found);
    const float sides = float(std::clamp(found.unit / side, 1e-30, 1e15));
    write_rows(found, shape_of(spread), kLocalFeatures, features);
    write_rows(found, reach_of(found, k, sides), kLocalFeatures, features + kShapeFeatures);
    write_rows(found, plane_of(spread, sides), kLocalFeatures,
               features + kShapeFeatures + kReachFeatures);
  });
}

void describe_surfaces(const Points& points, int k, int32_t* neighbours, Surface* surfaces,
                       float* gaps) {
  for_each_neighbourhood(points, [&](const Neighbourhoods& found) {
    write_neighbours(found, k, neighbours);
    const Spread spread = principal_spread(found);
    const auto shape = shape_of(spread);
    const auto normal = normal_of(spread);
    const auto [x, y, z, unused] = offset_to(found, 2);
    const Floats gap = sqrt(x * x + y * y + z * z);
    for (int lane = 0; lane < found.count; ++lane) {
      const int row = found.rows[lane];
      const Point point = points[row];
      Surface& own = surfaces[row];
      for (int a = 0; a < 3; ++a) {
        own.point[a] = float(point[a]);
        own.centre[a] = float(point[a] + spread.mean[a][lane] * found.unit);
        own.normal[a] = normal[a][lane];
      }
      own.radius = float(spread.size[lane] * found.unit);
      own.linearity = shape[0][lane], own.scattering = shape[2][lane];
      gaps[row] = float(gap[lane] * found.unit);
    }
  });
}

}  // namespace gridproj
