#include "projection/kamada_kawai.hpp"

#include <Eigen/Core>
#include <limits>
#include <numbers>

#include "projection/stress.hpp"
#include "support/parallel.hpp"

namespace gridproj {
namespace {

using namespace simd;
constexpr int kScalingSteps = 8;
constexpr int kViews = 4, kTrialSweeps = 10;
constexpr int kSweepsBetweenChecks = 8;
constexpr float kSettled = 0.999f;  // of the stress at the check before

// The longest and the shortest distance that are neither zero nor infinite.
std::pair<float, float> range_of(const Matrix<float>& distances) {
  Floats longest = splat(1e-6f), shortest = splat(1e30f);
  for (int i = 0; i < distances.rows; ++i) {
    if (i % 256 == 255) checkpoint();
    for (int j = 0; j < distances.rows; j += kLanes) {
      const Floats d = iota(j) < distances.rows ? load(distances[i] + j) : Floats{};
      longest = max(longest, d < 1e30f ? d : Floats{});
      shortest = min(shortest, d > 0 ? d : shortest);
    }
  }
  return {greatest(longest), least(shortest)};
}

// Classical scaling into three dimensions: the leading eigenvectors of the double-centred squared
// distances, by subspace iteration.
Cloud classical_scaling(const Matrix<float>& distances, float longest, Random& random) {
  const int size = distances.rows;
  Cloud cloud(size), product(size);
  const auto column = [&](int a) { return Eigen::Map<Eigen::VectorXf>(cloud[a], size); };
  for (int a = 0; a < 3; ++a)
    for (float& value : column(a)) value = random.signed_unit();
  float eigenvalues[3];
  for (int step = 0;; ++step) {
    for (int a = 0; a < 3; ++a) {
      column(a).array() -= column(a).mean();
      for (int b = 0; b < a; ++b) column(a) -= column(b).dot(column(a)) * column(b);
      column(a) /= eigenvalues[a] = column(a).norm() + 1e-12f;
    }
    if (step == kScalingSteps) break;
    for (int i = 0; i < size; i += kLanes) {
      if (size > 256) checkpoint();
      Floats sums[3] = {};
      for (int j = 0; j < size; ++j) {
        const Floats d = min(load(distances[j] + i), splat(longest));
        for (int a = 0; a < 3; ++a) sums[a] += d * d * cloud[a][j];
      }
      for (int a = 0; a < 3; ++a)
        store(product[a] + i, iota(i) < size ? -0.5f * sums[a] : Floats{});
    }
    std::swap(cloud, product);
  }
  // The noise parts nodes that the graph cannot tell apart, which would otherwise stay on one spot.
  for (int a = 0; a < 3; ++a)
    for (float& value : column(a))
      value = value * std::sqrt(eigenvalues[a]) + 1e-3f * longest * random.signed_unit();
  return cloud;
}

// A solid graph can be flattened in several ways, each with a local minimum of its own. This views
// it from a few sides around its longest axis, and keeps the view that settles lowest.
Layout best_view(const Cloud& cloud, const Stress& stress) {
  Layout best(0);
  float lowest = 0;
  for (int view = 0; view < kViews; ++view) {
    Layout layout = drop_z(cloud);
    const float angle = std::numbers::pi_v<float> * float(view) / float(kViews);
    const float cos = std::cos(angle), sin = std::sin(angle);
    for (int i = 0; i < cloud.size; ++i) layout[1][i] = cos * cloud[1][i] + sin * cloud[2][i];
    for (int sweep = 0; sweep < kTrialSweeps; ++sweep) stress.sweep(layout);
    if (const float now = stress.of(layout); view == 0 || now < lowest)
      lowest = now, best = std::move(layout);
  }
  return best;
}

}  // namespace

Layout kamada_kawai(Matrix<float> distances, int max_sweeps, Random random) {
  const auto [longest, shortest] = range_of(distances);
  const Cloud solid = classical_scaling(distances, longest, random);
  const Stress stress(std::move(distances), std::clamp(shortest, 1e-6f * longest, 1e-2f * longest),
                      longest);
  Layout layout = best_view(solid, stress);
  float before = std::numeric_limits<float>::infinity();
  for (int sweep = 1; sweep <= max_sweeps; ++sweep) {
    stress.sweep(layout);
    if (sweep % kSweepsBetweenChecks != 0) continue;
    const float now = stress.of(layout);
    if (now >= kSettled * std::exchange(before, now)) break;
  }
  return layout;
}

}  // namespace gridproj
