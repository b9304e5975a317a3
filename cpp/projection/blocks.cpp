#include "projection/blocks.hpp"

#include <numeric>

#include "support/arrays.hpp"
#include "support/functions.hpp"

namespace gridproj {
namespace {

using namespace simd;
using Vector = std::array<float, 3>;
constexpr float kSharpness = 100;  // the penalty on squared distance, in a point's mix of blocks
constexpr float kFar = 1e5f;       // the squared distance to a block with no points
constexpr float kLeastBias = -20;  // clear of where a softmax would underflow, which is slow

// The centre and covariance of some points.
class PointSums {
 public:
  void add(const float* point) {
    ++count_;
    for (int a = 0; a < 3; ++a) {
      sums_[a] += point[a];
      sums_[3 + a] += point[a] * point[a];
      sums_[6 + a] += point[a] * point[(a + 2) % 3];
    }
  }
  float mean(int i) const { return sums_[i] / float(std::max(count_, 1)); }
  // The three variances, then xz, yx and zy.
  float spread(int i) const { return mean(3 + i) - mean(i % 3) * mean(i < 3 ? i : (i + 2) % 3); }

 private:
  int count_ = 0;
  float sums_[9] = {};
};

// Places, each with kFar added to its distances if nothing is there.
struct Places {
  explicit Places(int count) : at(count), penalty(count, kFar) {}

  Floats squares_to(const float* point, int first) const {
    Floats squares = load(penalty + first);
    for (int a = 0; a < 3; ++a) {
      const Floats gap = load(at[a] + first) - point[a];
      squares += gap * gap;
    }
    return squares;
  }
  Buffer<float> squares_to(int place) const {
    Buffer<float> squares(at.size);
    const float point[] = {at[0][place], at[1][place], at[2][place]};
    for (int i = 0; i < at.size; i += kLanes) store(squares + i, squares_to(point, i));
    return squares;
  }

  Cloud at;
  Buffer<float> penalty;
};

Places describe_centres(const BlockedShape& shape, const BlockArrays& out) {
  std::vector<PointSums> moments(out.blocks);
  for (int i = 0; i < shape.size; ++i) moments[shape.block_of[i]].add(shape.points + 3 * i);
  Places blocks(out.blocks);
  for (int b = 0; b < out.blocks; ++b) {
    float* features = out.features + b * kBlockFeatures;
    for (int a = 0; a < 3; ++a) {
      const float centre = out.centres[3 * b + a] = blocks.at[a][b] = moments[b].mean(a);
      features[a] = 2 * centre, features[3 + a] = 2 * std::abs(centre);
    }
    for (int i = 0; i < 6; ++i) features[6 + i] = 100 * moments[b].spread(i);
    if (b < int(shape.sizes.size()) && shape.sizes[b] > 0) blocks.penalty[b] = 0;
  }
  return blocks;
}

Places describe_patches(const BlockedShape& shape, const Places& blocks, const BlockArrays& out) {
  Places patches(out.blocks / 4);
  for (int p = 0; p < patches.at.size; ++p) {
    const bool has_points = 4 * p < int(shape.sizes.size());
    const int* sizes = has_points ? &shape.sizes[4 * p] : nullptr;
    const float total = has_points ? float(std::reduce(sizes, sizes + 4)) : 1;
    for (int a = 0; a < 3; ++a) patches.at[a][p] = 0;
    for (int b = 4 * p; b < 4 * p + 4; ++b) {
      out.shares[b] = has_points ? float(shape.sizes[b]) / total : 0;
      for (int a = 0; a < 3; ++a) patches.at[a][p] += out.shares[b] * blocks.at[a][b];
    }
    if (has_points) patches.penalty[p] = 0;
  }
  return patches;
}

void write_members(const BlockedShape& shape, const BlockArrays& out) {
  std::vector<int> filled(out.blocks);
  for (int i = 0; i < shape.size; ++i) {
    const int b = shape.block_of[i];
    out.members[size_t(b) * out.members_each + filled[b]++] = out.first_point + i;
  }
  for (int b = 0; b < out.blocks; ++b) {
    int32_t* own = out.members + size_t(b) * out.members_each;
    std::fill(own + filled[b], own + out.members_each,
              filled[b] > 0 ? own[filled[b] - 1] : out.first_point);
  }
}

void write_attention(const Places& places, float scale, float* bias) {
  const size_t count = places.at.size;
  for (size_t i = 0; i < count; ++i) {
    const Buffer<float> squares = places.squares_to(int(i));
    for (size_t head = 0; head < kLocality.size(); ++head)
      for (size_t j = 0; j < count; ++j)
        bias[(head * count + i) * count + j] =
            std::max(-scale * kLocality[head] * squares[j], kLeastBias);
  }
}

// Where too few blocks have points, a block is its own neighbour.
void write_neighbours(const Places& blocks, const BlockArrays& out) {
  std::vector<int> order(out.blocks);
  for (int b = 0; b < out.blocks; ++b) {
    const Buffer<float> squares = blocks.squares_to(b);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::partial_sort(order, order.begin() + out.neighbours_each, {},
                              [&](int other) { return squares[other]; });
    for (int k = 0; k < out.neighbours_each; ++k)
      out.neighbours[b * out.neighbours_each + k] =
          out.first_block + (squares[order[k]] < kFar / 2 ? order[k] : b);
  }
}

// Writes a point's weights on the blocks, and returns the mean of their centres by those.
Vector write_mix(const float* point, const Places& blocks, float* scratch, float* mix) {
  const int count = blocks.at.size;
  Floats nearest = splat(INFINITY), total = {}, mean[3] = {};
  for (int i = 0; i < count; i += kLanes) {
    store(scratch + i, blocks.squares_to(point, i));
    nearest = min(nearest, load(scratch + i));
  }
  const float shift = least(nearest);
  for (int i = 0; i < count; i += kLanes) {
    const Floats weight = exp(max(kSharpness * (shift - load(scratch + i)), splat(-30.0f)));
    store(scratch + i, weight);
    total += weight;
    for (int a = 0; a < 3; ++a) mean[a] += weight * load(blocks.at[a] + i);
  }
  const float scale = 1 / sum(total);
  for (int i = 0; i < count; ++i) mix[i] = scratch[i] * scale;
  return {sum(mean[0]) * scale, sum(mean[1]) * scale, sum(mean[2]) * scale};
}

// The points in each one's 3 x 3 window.
std::vector<PointSums> windows_of(const BlockedShape& shape) {
  const int side = 3 + *std::max_element(shape.pixels, shape.pixels + 2 * size_t(shape.size));
  const auto place = [&](int i) {
    return size_t(shape.pixels[2 * i] + 1) * side + shape.pixels[2 * i + 1] + 1;
  };
  std::vector<int> occupant(size_t(side) * side, -1);
  for (int i = 0; i < shape.size; ++i) occupant[place(i)] = i;
  std::vector<PointSums> windows(shape.size);
  for (int i = 0; i < shape.size; ++i)
    for (const int down : {-side, 0, side})
      for (const int right : {-1, 0, 1})
        if (const int other = occupant[place(i) + down + right]; other >= 0)
          windows[i].add(shape.points + 3 * other);
  return windows;
}

void describe_pixels(const BlockedShape& shape, const Places& blocks, const BlockArrays& out) {
  const std::vector<PointSums> windows = windows_of(shape);
  Buffer<float> scratch(out.blocks);
  for (size_t i = 0; i < size_t(shape.size); ++i) {
    const float* point = shape.points + 3 * i;
    float *down = out.down + i * kPixelFeatures, *up = out.up + i * kPixelFeatures;
    const PointSums& window = windows[i];
    const float variance = window.spread(0) + window.spread(1) + window.spread(2);
    const float size = std::max(variance, 0.0f) + 1e-5f, radius = std::sqrt(size);
    for (int a = 0; a < 3; ++a) {
      down[a] = 2 * point[a];
      down[3 + a] = 10 * (point[a] - blocks.at[a][shape.block_of[i]]);
      down[6 + a] = (window.mean(a) - point[a]) / radius;
    }
    for (int k = 0; k < 6; ++k) down[9 + k] = window.spread(k) * (2 / size);
    down[15] = radius * std::sqrt(float(shape.size) / 20);

    const Vector between = write_mix(point, blocks, scratch, out.mix + i * out.blocks);
    std::copy_n(down, kPixelFeatures, up);
    for (int a = 0; a < 3; ++a) up[3 + a] = 10 * (point[a] - between[a]);
  }
}

}  // namespace

BlockedShape::BlockedShape(const float* points, const int32_t* pixels, int size, int side,
                           int patch)
    : points(points), pixels(pixels), size(size), block_of(size) {
  const size_t across = side / patch;
  const auto cell = [&](int i) {
    return pixels[2 * i] / patch * across + pixels[2 * i + 1] / patch;
  };
  std::vector<int> ranks(across * across);
  for (int i = 0; i < size; ++i) ranks[cell(i)] = 1;
  std::partial_sum(ranks.begin(), ranks.end(), ranks.begin());
  sizes.resize(4 * ranks.back());
  for (int i = 0; i < size; ++i) {
    const int lower = pixels[2 * i] * 2 / patch % 2, right = pixels[2 * i + 1] * 2 / patch % 2;
    ++sizes[block_of[i] = 4 * (ranks[cell(i)] - 1) + 2 * lower + right];
  }
}

void describe_blocks(const BlockedShape& shape, const BlockArrays& out) {
  const Places blocks = describe_centres(shape, out);
  write_members(shape, out);
  write_neighbours(blocks, out);
  write_attention(blocks, 1, out.attention);
  write_attention(describe_patches(shape, blocks, out), 0.25f, out.patch_attention);
  describe_pixels(shape, blocks, out);
}

}  // namespace gridproj
