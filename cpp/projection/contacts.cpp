#include "projection/contacts.hpp"

#include <span>

namespace gridproj {
namespace {

using namespace simd;
constexpr int kMostLinks = 8;  // a point, between two clusters; more come only from repeated points

struct Box {
  float low[3], high[3], reach;
};

Box box_of(const Cloud& cloud, int begin, int end, const float* radii) {
  const auto extreme = [&](const float* values, auto pick) {
    Floats best = splat(values[begin]);
    for (int i = begin; i < end; i += kLanes)
      best = pick(best, iota(i) < end ? load(values + i) : best);
    return reduce(best, pick);
  };
  const auto lower = [](auto a, auto b) { return min(a, b); };
  const auto higher = [](auto a, auto b) { return max(a, b); };
  Box box;
  for (int a = 0; a < 3; ++a)
    box.low[a] = extreme(cloud[a], lower), box.high[a] = extreme(cloud[a], higher);
  box.reach = extreme(radii, higher);
  return box;
}

bool are_near(const Box& one, const Box& other) {
  float square = 0;
  for (int a = 0; a < 3; ++a) {
    const float gap = std::max({one.low[a] - other.high[a], other.low[a] - one.high[a], 0.0f});
    square += gap * gap;
  }
  return square < one.reach * other.reach;
}

// Lists the points of a run whose radius reaches into a box, and counts them.
int reaching(const Cloud& cloud, int begin, int end, const float* radii, const Box& box, int* out) {
  int count = 0;
  for (int i = begin; i < end; i += kLanes) {
    Floats square = {};
    for (int a = 0; a < 3; ++a) {
      const Floats at = load(cloud[a] + i);
      const Floats gap = max(max(box.low[a] - at, at - box.high[a]), Floats{});
      square += gap * gap;
    }
    const Mask near = less(square, load(radii + i) * load(radii + i));
    count += append(out + count, iota(i), near & first_lanes(end - i));
  }
  return count;
}

}  // namespace

Contacts find_contacts(const Cloud& cloud, const std::vector<int>& ends, const float* radii) {
  const int k = int(ends.size()) - 1;
  std::vector<Box> boxes;
  for (int c = 0; c < k; ++c) boxes.push_back(box_of(cloud, ends[c], ends[c + 1], radii));
  Contacts contacts;
  contacts.links.reserve(2 * cloud.size);
  Buffer<int> near(cloud.size), found(cloud.size);
  for (int a = 0; a < k; ++a) {
    checkpoint();
    for (int b = 0; b < a; ++b) {
      if (!are_near(boxes[a], boxes[b])) continue;
      const int begin = int(contacts.links.size()), end = ends[b + 1];
      for (const int i :
           std::span(near + 0, reaching(cloud, ends[a], ends[a + 1], radii, boxes[b], near))) {
        int count = 0;
        const Floats x = splat(cloud[0][i]), y = splat(cloud[1][i]), z = splat(cloud[2][i]);
        for (int j = ends[b]; j < end; j += kLanes) {
          const Floats dx = load(cloud[0] + j) - x, dy = load(cloud[1] + j) - y;
          const Floats dz = load(cloud[2] + j) - z, radius = min(load(radii + j), splat(radii[i]));
          const Mask within = less(dx * dx + dy * dy + dz * dz, radius * radius);
          count += append(found + count, iota(j), within & first_lanes(end - j));
        }
        for (int f = 0; f < std::min(count, kMostLinks); ++f)
          contacts.links.push_back({i, found[f]});
      }
      if (int(contacts.links.size()) > begin)
        contacts.pairs.push_back({a, b, begin, int(contacts.links.size())});
    }
  }
  return contacts;
}

}  // namespace gridproj
