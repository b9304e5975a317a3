#include "superpoints/regions.hpp"

#include <bit>
#include <numeric>

namespace gridproj {
namespace {

using simd::Float4;
constexpr double kShare = 0.6;  // of the regions, that may take their cheapest link in a round
constexpr float kSlack = 1.5f;  // how much dearer it may have become by then

// Disjoint sets, each led by its lowest member.
class Sets {
 public:
  explicit Sets(int size) : parent_(size) { std::iota(parent_.begin(), parent_.end(), 0); }
  int find(int i) {
    while (parent_[i] != i) i = parent_[i] = parent_[parent_[i]];
    return i;
  }
  void join(int a, int b) { parent_[std::max(a, b)] = std::min(a, b); }  // takes two leaders

  // Each member's set, numbered in order of first appearance.
  std::vector<int> numbered() && {
    for (int i = 0, count = 0; i < int(parent_.size()); ++i)
      parent_[i] = parent_[i] == i ? count++ : parent_[parent_[i]];
    return std::move(parent_);
  }

 private:
  std::vector<int> parent_;
};

// One link for each pair of distinct groups, with the weights added up.
void relink(std::vector<Link>& links, const std::vector<int>& groups, int count) {
  std::vector<int> firsts(count + 2);
  size_t kept = 0;
  for (const Link& link : links) {
    const int a = groups[link.a], b = groups[link.b];
    links[kept] = {std::min(a, b), std::max(a, b), link.weight};
    firsts[std::min(a, b) + 2] += a != b;
    kept += a != b;
  }
  std::partial_sum(firsts.begin(), firsts.end(), firsts.begin());
  Buffer<Link> sorted(kept);
  for (size_t i = 0; i < kept; ++i) sorted[firsts[links[i].a + 1]++] = links[i];

  std::vector<int> place(count, -1);  // of the latest link to each b
  int end = 0, start = 0;
  for (size_t i = 0; i < kept; ++i) {
    if (i % 262144 == 262143) checkpoint();
    const Link link = sorted[i];
    start = int(i) == firsts[link.a] ? end : start;
    const bool is_new = place[link.b] < start;
    links[end] = {link.a, link.b, 0};
    const int at = place[link.b] = is_new ? end : place[link.b];
    links[at].weight += link.weight;
    end += is_new;
  }
  links.resize(end);
}

// The lambda from which merging two regions pays.
float merge_cost(const Regions& regions, int a, int b, float border) {
  const float wa = regions.weights[a], wb = regions.weights[b];
  Float4 squares = {};
  for (int q = 0; q < regions.quads; ++q) {
    const Float4 step = regions.mean(a)[q] - regions.mean(b)[q];
    squares += step * step;
  }
  return wa * wb * (simd::sum(squares) + 1e-12f) / ((wa + wb) * border);
}

void absorb(Regions& regions, int into, int from) {
  const float share = regions.weights[from] / (regions.weights[into] += regions.weights[from]);
  Float4* const mean = &regions.means[size_t(into) * regions.quads];
  for (int q = 0; q < regions.quads; ++q) mean[q] += (regions.mean(from)[q] - mean[q]) * share;
}

// Keeps the first region of each group, under the group's number.
void keep_leaders(Regions& regions, const std::vector<int>& groups, int count) {
  for (int r = 0, next = 0; next < count; ++r) {
    for (int q = 0; q < regions.quads; ++q)
      regions.means[size_t(next) * regions.quads + q] = regions.mean(r)[q];
    regions.weights[next] = regions.weights[r];
    next += groups[r] == next;
  }
  regions.means.resize(size_t(count) * regions.quads);
  regions.weights.resize(count);
  relink(regions.links, groups, count);
}

// Each region's cheapest link, as the cost's bits and then the link's number.
std::vector<uint64_t> cheapest_links(const Regions& regions) {
  std::vector<uint64_t> best(regions.size(), UINT64_MAX);
  for (size_t l = 0; l < regions.links.size(); ++l) {
    if (l % 262144 == 262143) checkpoint();
    const auto [a, b, border] = regions.links[l];
    const uint64_t key =
        uint64_t{std::bit_cast<uint32_t>(merge_cost(regions, a, b, border))} << 32 | l;
    best[a] = std::min(best[a], key), best[b] = std::min(best[b], key);
  }
  std::erase(best, UINT64_MAX);
  return best;
}

}  // namespace

void Regions::add_up_links() { relink(links, Sets(size()).numbered(), size()); }

// In rounds: the regions with the cheapest links take them, unless an earlier merge of the same
// round has made that too dear.
void Regions::merge(int count, std::vector<int>& labels) {
  std::vector<int> renumbered(size());
  std::iota(renumbered.begin(), renumbered.end(), 0);
  while (size() > count && !links.empty()) {
    const std::vector<uint64_t> best = cheapest_links(*this);
    std::vector<uint64_t> sample;
    for (size_t i = 0; i < best.size(); i += 1 + best.size() / 1024) sample.push_back(best[i]);
    const double share = std::min(kShare, double(size() - count) / double(best.size()));
    const auto limit = sample.begin() + ptrdiff_t(share * double(sample.size()));
    std::ranges::nth_element(sample, limit);
    const float lambda = std::bit_cast<float>(uint32_t(*limit >> 32));

    checkpoint();
    Sets sets(size());
    int left = size();
    for (const uint64_t key : best) {
      if (key >> 32 > *limit >> 32 || left == count) continue;
      const Link& link = links[uint32_t(key)];
      const int a = sets.find(link.a), b = sets.find(link.b);
      if (a == b || (left < size() && merge_cost(*this, a, b, link.weight) > kSlack * lambda))
        continue;
      sets.join(a, b);
      absorb(*this, std::min(a, b), std::max(a, b));
      --left;
    }
    const std::vector<int> groups = std::move(sets).numbered();
    keep_leaders(*this, groups, left);
    for (int& label : renumbered) label = groups[label];
  }
  for (int& label : labels) label = renumbered[label];
}

}  // namespace gridproj
