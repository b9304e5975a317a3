#include "geometry/frame.hpp"

#include <Eigen/Eigenvalues>
#include <limits>
#include <vector>

#include "support/parallel.hpp"

namespace gridproj {
namespace {

using namespace simd;
using Axis = Eigen::Map<Eigen::ArrayXd>;

// An axis's values, gathered into equal bins.
struct Histogram {
  struct Bin {
    double low = std::numeric_limits<double>::infinity(), high = -low;
    int count = 0;
    double shift = 0;
  };

  explicit Histogram(const Axis& values)
      : bins(std::clamp<size_t>(values.size() / 4, 8, 4096)), low(values.minCoeff()) {
    extent = values.maxCoeff() - low;
    scale = (double(bins.size()) - 0.5) / std::max(extent, 1e-300);
    for (const double value : values) {
      Bin& bin = of(value);
      bin.low = std::min(bin.low, value);
      bin.high = std::max(bin.high, value);
      ++bin.count;
    }
    for (const Bin& bin : bins) filled += std::max(bin.high - bin.low, 0.0);
  }
  Bin& of(double value) { return bins[int((value - low) * scale)]; }

  // The fullest bin stays where it is, so most points are not rounded at all.
  void narrow_gaps(Axis values, double widest) {
    const int anchor = int(std::ranges::max_element(bins, {}, &Bin::count) - bins.begin());
    bins[anchor].shift = bins[anchor].low;
    for (const int step : {-1, 1}) {
      const Bin* last = &bins[anchor];
      for (int b = anchor + step; b >= 0 && b < int(bins.size()); b += step) {
        Bin& bin = bins[b];
        if (bin.count == 0) continue;
        const Bin &left = step > 0 ? *last : bin, &right = step > 0 ? bin : *last;
        const double gap = std::min(right.low - left.high, widest);
        bin.shift = last->shift + step * (left.high - left.low + gap);
        last = &bin;
      }
    }
    for (double& value : values) value = (value - of(value).low) + of(value).shift;
  }

  std::vector<Bin> bins;
  double low, extent, scale, filled = 0;
};

// Returns whether it narrowed the cloud by half or more, which may bring finer gaps into view.
bool narrow_gaps(std::array<Axis, 3>& axes, double extent, double max_gap) {
  std::vector<Histogram> histograms;
  double filled = 0;
  for (const Axis& axis : axes) {
    if (axis.size() > 65536) checkpoint();
    filled = std::max(filled, histograms.emplace_back(axis).filled);
    if (4 * max_gap * filled >= extent) return false;
  }
  if (filled == 0) return false;
  for (int axis = 0; axis < 3; ++axis) histograms[axis].narrow_gaps(axes[axis], max_gap * filled);
  return true;
}

}  // namespace

Cloud localize(const Points& points, std::span<const int> rows, double max_gap, double* unit) {
  const int size = int(rows.size());
  Matrix<double> wide(3, size);
  std::array<Axis, 3> axes = {Axis(wide[0], size), Axis(wide[1], size), Axis(wide[2], size)};
  std::visit(
      [&](const auto* xyz) {
        for (int i = 0; i < size; ++i) {
          if (i % 65536 == 65535) checkpoint();
          // A quarter, so that differences of the largest doubles stay finite.
          for (int axis = 0; axis < 3; ++axis)
            axes[axis][i] = 0.25 * xyz[3 * size_t(rows[i]) + axis];
        }
      },
      points.xyz);

  const auto measure = [&] {
    double longest = 0;
    for (const Axis& axis : axes) longest = std::max(longest, axis.maxCoeff() - axis.minCoeff());
    return longest;
  };
  double extent = measure(), before = 0;
  while (size >= 16 && (before == 0 || extent < before / 2) && narrow_gaps(axes, extent, max_gap)) {
    before = std::exchange(extent, measure());
    checkpoint();
  }

  Cloud cloud(size);
  const double scale = 1 / std::max(extent, 1e-300);
  if (unit) *unit = std::max(extent, 1e-300);
  for (int axis = 0; axis < 3; ++axis) {
    const auto scaled = (axes[axis] - axes[axis][0]) * scale;
    Eigen::Map<Eigen::ArrayXf>(cloud[axis], size) = (scaled - scaled.mean()).cast<float>();
  }
  return cloud;
}

Moments moments(const Cloud& cloud, int begin, int end) {
  Floats sums[3] = {}, products[3][3] = {};
  for (int i = begin; i < end; i += kLanes) {
    Floats offset[3];  // from the first point, which keeps the subtraction below from cancelling
    for (int a = 0; a < 3; ++a) {
      offset[a] = iota(i) < end ? load(cloud[a] + i) - cloud[a][begin] : Floats{};
      sums[a] += offset[a];
      for (int b = 0; b <= a; ++b) products[a][b] += offset[a] * offset[b];
    }
  }
  Moments result;
  const float share = 1.0f / float(end - begin);
  for (int a = 0; a < 3; ++a) {
    result.mean[a] = sum(sums[a]) * share;
    for (int b = 0; b <= a; ++b)
      result.covariance[a][b] = result.covariance[b][a] =
          sum(products[a][b]) * share - result.mean[a] * result.mean[b];
  }
  for (int a = 0; a < 3; ++a) result.mean[a] += cloud[a][begin];
  return result;
}

void align_to_principal_axes(Cloud& cloud) {
  const auto [mean, covariance] = moments(cloud, 0, cloud.size);
  Eigen::SelfAdjointEigenSolver<Eigen::Matrix3d> solver;
  solver.computeDirect(Eigen::Matrix3d::NullaryExpr(
      [&c = covariance](Eigen::Index a, Eigen::Index b) { return double(c[a][b]); }));
  const Eigen::Matrix3f axes = solver.eigenvectors().rowwise().reverse().cast<float>();
  for (int i = 0; i < cloud.size; i += kLanes) {
    const Floats x = load(cloud[0] + i) - mean[0], y = load(cloud[1] + i) - mean[1];
    const Floats z = load(cloud[2] + i) - mean[2];
    for (int a = 0; a < 3; ++a) {
      const Floats along = x * axes(0, a) + y * axes(1, a) + z * axes(2, a);
      store(cloud[a] + i, iota(i) < cloud.size ? along : Floats{});
    }
  }
}

}  // namespace gridproj
