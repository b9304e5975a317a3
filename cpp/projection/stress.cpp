#include "projection/stress.hpp"

#include "support/parallel.hpp"

namespace gridproj {

using namespace simd;

// A sweep moves one vector of nodes at a time down the quadratic that majorizes the stress. With
// weights w = 1 / s^2, that falls for any step below 2 / (sum of all a node's weights + sum of
// those within its vector), by diagonal dominance. Steps near this limit converge fastest.
Stress::Stress(Matrix<float> distances, float shortest, float longest)
    : inverse_(std::move(distances)), steps_(inverse_.rows) {
  const int size = inverse_.rows;
  for (int i = 0; i < size; i += kLanes) {
    if (size > 256) checkpoint();
    const Ints nodes = iota(i);
    const Floats one = nodes < size ? splat(1.0f) : Floats{};
    Floats weights = splat(1e-30f);
    for (int j = 0; j < size; ++j) {
      const Ints stated = (Ints)load(inverse_[j] + i);  // positive floats clamp faster as integers
      const Floats distance = (Floats)max(min(stated, (Ints)splat(longest)), (Ints)splat(shortest));
      const Floats inverse = nodes != j ? one * rsqrt(distance * distance) : Floats{};
      store(inverse_[j] + i, inverse);
      weights += inverse * inverse;
    }
    for (int j = i; j < std::min(i + kLanes, size); ++j)
      weights += load(inverse_[j] + i) * load(inverse_[j] + i);
    store(steps_ + i, 1.8f / weights);
  }
}

void Stress::sweep(Layout& layout) const {
  const int size = layout.size;
  float *xs = layout[0], *ys = layout[1];
  for (int i = 0; i < size; i += kLanes) {
    if (size > 256) checkpoint();
    const Floats x = load(xs + i), y = load(ys + i);
    Floats push_x = {}, push_y = {};
    for (int j = 0; j < size; ++j) {
      const Floats dx = x - xs[j], dy = y - ys[j], inverse = load(inverse_[j] + i);
      const Floats push = inverse * (rsqrt(1e-30f + dx * dx + dy * dy) - inverse);
      push_x += push * dx, push_y += push * dy;
    }
    store(xs + i, x + load(steps_ + i) * push_x);
    store(ys + i, y + load(steps_ + i) * push_y);
  }
}

float Stress::of(const Layout& layout) const {
  double total = 0;
  for (int i = 0; i < layout.size; i += kLanes) {
    if (layout.size > 256) checkpoint();
    const Floats x = load(layout[0] + i), y = load(layout[1] + i);
    Floats squares = {};
    for (int j = 0; j < layout.size; ++j) {
      const Floats dx = x - layout[0][j], dy = y - layout[1][j], inverse = load(inverse_[j] + i);
      const Floats error = sqrt(dx * dx + dy * dy) * inverse - 1.0f;
      squares += inverse > 0 ? error * error : Floats{};
    }
    total += sum(squares);
  }
  return float(total / 4);  // every pair was met twice
}

}  // namespace gridproj
