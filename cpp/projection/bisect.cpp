#include "projection/bisect.hpp"

#include "geometry/frame.hpp"
#include "support/parallel.hpp"

namespace gridproj {
namespace {

using namespace simd;
constexpr int32_t kKeyLimit = 1 << 28;

// Each point's place along the run's longest direction, within +-kKeyLimit. A few power iterations
// leave some of their random start where the run is round, so that seeds differ at no cost.
Buffer<int32_t> keys_along_run(const Cloud& cloud, int begin, int end, Random random) {
  const auto [mean, covariance] = moments(cloud, begin, end);
  double direction[] = {random.signed_unit(), random.signed_unit(), random.signed_unit()};
  for (int step = 0; step < 4; ++step) {
    const double x = direction[0], y = direction[1], z = direction[2];
    for (int a = 0; a < 3; ++a)
      direction[a] = covariance[a][0] * x + covariance[a][1] * y + covariance[a][2] * z;
  }
  const double length = std::abs(direction[0]) + std::abs(direction[1]) + std::abs(direction[2]);
  const double spread = std::sqrt(std::abs(covariance[0][0] + covariance[1][1] + covariance[2][2]));
  float weights[3];
  for (int a = 0; a < 3; ++a)
    weights[a] = float(direction[a] / (length + 1e-300) * kKeyLimit / (4 * spread + 1e-20));

  Buffer<int32_t> keys(end - begin);
  for (int i = begin; i < end; i += kLanes) {
    Floats key = {};
    for (int a = 0; a < 3; ++a) key += (load(cloud[a] + i) - mean[a]) * weights[a];
    key = min(max(key, splat(float(-kKeyLimit))), splat(float(kKeyLimit)));
    store(keys + (i - begin), iota(i) < end ? to_ints(key) : splat(INT32_MAX));
  }
  return keys;
}

// A threshold with exactly `wanted` keys below it. Ties that prevent one are broken in `keys`.
int32_t threshold(int32_t* keys, int size, int wanted) {
  int32_t low = -kKeyLimit, high = kKeyLimit + 1;
  int below_low = 0;
  while (high - low > 1) {
    const int32_t middle = low + (high - low) / 2;
    if (size > 65536) checkpoint();
    Ints counts = {};
    for (int i = 0; i < size; i += kLanes) counts = load(keys + i) < middle ? counts + 1 : counts;
    const int below = sum(counts);
    if (below == wanted) return middle;
    (below < wanted ? low : high) = middle;
    below_low = below < wanted ? below : below_low;
  }
  for (int i = 0; i < size; ++i)
    if (keys[i] == low && below_low++ >= wanted) keys[i] = high;
  return high;
}

template <class T>
void partition(T* values, const int32_t* keys, int size, int left_size, int32_t limit) {
  if (size > 65536) checkpoint();
  Buffer<T> left(left_size), right(size - left_size);
  T *left_end = left, *right_end = right;
  for (int i = 0; i < size; i += kLanes) {
    const Mask below = less(load(keys + i), splat(limit));
    left_end += append(left_end, load(values + i), below);
    right_end += append(right_end, load(values + i), ~below & first_lanes(size - i));
  }
  std::copy(right + 0, right_end, std::copy(left + 0, left_end, values));
}

void split(Cloud& cloud, int* rows, const int* ends, int k, Random random) {
  if (k == 1) return;
  const int begin = ends[0], size = ends[k] - begin, left_size = ends[k / 2] - begin;
  {
    Buffer<int32_t> keys = keys_along_run(cloud, begin, ends[k], random);
    const int32_t limit = threshold(keys, size, left_size);
    for (int a = 0; a < 3; ++a) partition(cloud[a] + begin, keys, size, left_size, limit);
    partition(rows + begin, keys, size, left_size, limit);
  }
  if (size > 4096) checkpoint();
  split(cloud, rows, ends, k / 2, random.fork(0));
  split(cloud, rows, ends + k / 2, k - k / 2, random.fork(1));
}

}  // namespace

std::vector<int> bisect(Cloud& cloud, int* rows, int k, const Random& random) {
  std::vector<int> ends(k + 1);
  for (int run = 0; run <= k; ++run) ends[run] = int(int64_t{cloud.size} * run / k);
  split(cloud, rows, ends.data(), k, random);
  return ends;
}

}  // namespace gridproj
