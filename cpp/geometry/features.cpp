#include "geometry/features.hpp"

#include "geometry/knn.hpp"

namespace gridproj {
namespace {

using namespace simd;
using Symmetric = Floats[3][3];

// Scaled to a trace of about 1.
void covariance(const Neighbourhoods& found, Symmetric& c) {
  Floats sums[3] = {}, products[3][3] = {};
  for (const auto& slots : found.slots) {
    auto offset = columns([&](int lane) { return found.places[slots[lane]]; });
    for (int a = 0; a < 3; ++a) {
      sums[a] += offset[a] -= found.at[a];
      for (int b = 0; b <= a; ++b) products[a][b] += offset[a] * offset[b];
    }
  }
  const Floats scale = 1.0f / (products[0][0] + products[1][1] + products[2][2] + 1e-36f);
  for (int a = 0; a < 3; ++a)
    for (int b = 0; b <= a; ++b)
      c[a][b] = c[b][a] = (products[a][b] - sums[a] * (sums[b] / (kNeighbours + 1))) * scale;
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

std::array<Floats, kShapeFeatures> shape_of(const Neighbourhoods& found) {
  Symmetric c, axes;
  covariance(found, c);
  diagonalise(c, axes);
  Floats s[3], reach[3] = {};  // the deviations; how far the axes reach along x, y and z together
  for (int a = 0; a < 3; ++a) {
    s[a] = sqrt(max(c[a][a], Floats{}));
    for (int b = 0; b < 3; ++b) reach[b] += s[a] * s[a] * abs(axes[b][a]);
  }
  const Floats s1 = max(s[0], max(s[1], s[2])), s3 = min(s[0], min(s[1], s[2]));
  const Floats s2 = max(min(s[0], s[1]), min(max(s[0], s[1]), s[2])), scale = 1.0f / (s1 + 1e-12f);
  const Floats length =
      sqrt(reach[0] * reach[0] + reach[1] * reach[1] + reach[2] * reach[2] + 1e-24f);
  return {(s1 - s2) * scale, (s2 - s3) * scale, s3 * scale, reach[2] / length};
}

}  // namespace

void describe_neighbourhoods(const Points& points, int k, int32_t* neighbours, float* shapes) {
  for_each_neighbourhood(points, [&](const Neighbourhoods& found) {
    write_neighbours(found, k, neighbours);
    const auto shape = shape_of(found);
    for (int lane = 0; lane < found.count; ++lane)
      for (int f = 0; f < kShapeFeatures; ++f)
        shapes[size_t(found.rows[lane]) * kShapeFeatures + f] = shape[f][lane];
  });
}

}  // namespace gridproj
