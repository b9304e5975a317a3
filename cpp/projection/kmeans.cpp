// Lloyd's iterations from a balanced start, with two additions. A cluster in too much demand puts a
// price on joining, which draws its border in evenly. And moves that still overfill a cluster are
// undone, so the cap holds throughout and no point is ever sent to a far cluster.
#include "projection/kmeans.hpp"

#include <algorithm>
#include <numeric>

#include "geometry/neighbours.hpp"
#include "projection/bisect.hpp"
#include "support/parallel.hpp"

namespace gridproj {
namespace {

using namespace simd;
constexpr int kBlockVectors = 4;
constexpr int kBlock = kBlockVectors * kLanes;  // points that share a list of candidate clusters
constexpr int kTask = 16384;                    // points that one thread takes at a time

class Lloyd {
 public:
  Lloyd(const Cloud& cloud, const std::vector<int>& ends, int cap)
      : cloud_(cloud), k_(int(ends.size()) - 1), cap_(cap) {
    for (int c = 0; c < k_; ++c) {
      std::fill(labels + ends[c], labels + ends[c + 1], c);
      const auto [mean, covariance] = moments(cloud, ends[c], ends[c + 1]);
      Cluster& cluster = clusters_[c];
      cluster.size = ends[c + 1] - ends[c];
      for (int a = 0; a < 3; ++a) {
        cluster.sum[a] = double(mean[a]) * cluster.size;
        cluster.squares += (covariance[a][a] + double(mean[a]) * mean[a]) * cluster.size;
      }
    }
    for (int first = 0; first < cloud.size; first += kBlock) boxes_.push_back(box_of(first));
    place_centers();
  }

  // Returns whether another step could change anything.
  bool step() {
    const int tasks = (cloud_.size + kTask - 1) / kTask;
    parallel_for(tasks, tasks / 4, [&](int task) {
      Buffer<int> candidates(k_);
      Buffer<float> bounds(k_);
      for (int i = task * kTask; i < std::min(cloud_.size, (task + 1) * kTask); i += kBlock)
        choose(i, {candidates + 0, shortlist(boxes_[i / kBlock], bounds, candidates)});
    });
    move_points();
    const std::vector<float> rises = price_rises();
    undo_overfilling();
    for (int c = 0; c < k_; ++c) prices_[c] = std::max(0.0f, prices_[c] + rises[c]);
    place_centers();
    return !moves_.empty();
  }

  int size_of(int c) const { return clusters_[c].size; }

 private:
  struct Cluster {
    int size = 0;
    double sum[3] = {}, squares = 0;
    int last_arrival = -1;  // heads a list through Move::earlier
    bool sorted = false;    // whether that list is in order of gain
  };
  struct Move {
    int point, from, earlier;
  };
  struct Box {
    float middle[3], half[3];
  };

  Box box_of(int first) const {
    Box box;
    for (int a = 0; a < 3; ++a) {
      Floats low = splat(cloud_[a][first]), high = low;
      for (int i = first; i < std::min(first + kBlock, cloud_.size); i += kLanes) {
        const Floats value = iota(i) < cloud_.size ? load(cloud_[a] + i) : low;
        low = min(low, value), high = max(high, value);
      }
      box.middle[a] = (greatest(high) + least(low)) / 2;
      box.half[a] = (greatest(high) - least(low)) / 2;
    }
    return box;
  }

  // Lists the clusters that could be the cheapest for some point in the box, and counts them.
  size_t shortlist(const Box& box, float* bounds, int* candidates) const {
    Floats ceiling = splat(1e30f);
    for (int c = 0; c < k_; c += kLanes) {
      Floats nearest = load(prices_ + c), farthest = nearest;
      for (int a = 0; a < 3; ++a) {
        const Floats offset = abs(load(centers[a] + c) - box.middle[a]);
        const Floats near = max(offset - box.half[a], Floats{}), far = offset + box.half[a];
        nearest += near * near, farthest += far * far;
      }
      store(bounds + c, nearest);
      ceiling = min(ceiling, farthest);
    }
    ceiling = splat(least(ceiling) * 1.0001f);
    size_t count = 0;
    for (int c = 0; c < k_; c += kLanes)
      count += append(candidates + count, iota(c),
                      ~less(ceiling, load(bounds + c)) & first_lanes(k_ - c));
    return count;
  }

  void choose(int first, std::span<const int> candidates) {
    Cheapest<kBlockVectors> block(cloud_, first);
    for (const int c : candidates) block.offer(centers, c, prices_[c]);
    for (int v = 0; v < kBlockVectors; ++v) store(choices_ + first + v * kLanes, block.choice[v]);
  }

  void relabel(int point, int to) {
    Cluster &source = clusters_[labels[point]], &target = clusters_[to];
    double square = 0;
    for (int a = 0; a < 3; ++a) {
      const double value = cloud_[a][point];
      source.sum[a] -= value, target.sum[a] += value, square += value * value;
    }
    source.squares -= square, target.squares += square;
    --source.size, ++target.size;
    labels[point] = to;
  }

  void move_points() {
    moves_.clear();
    for (Cluster& cluster : clusters_) cluster.last_arrival = -1, cluster.sorted = false;
    int movers[kTask + kLanes];
    for (int first = 0; first < cloud_.size; first += kTask) {
      if (first > 0) checkpoint();
      int count = 0;
      for (int i = first, end = std::min(cloud_.size, first + kTask); i < end; i += kLanes) {
        const Mask differ = less(Ints{}, load(choices_ + i) ^ load(labels + i));
        count += append(movers + count, iota(i), differ & first_lanes(end - i));
      }
      for (const int point : std::span(movers, count)) {
        if (clusters_[labels[point]].size == 1) continue;
        int& last = clusters_[choices_[point]].last_arrival;
        moves_.push_back({point, labels[point], std::exchange(last, int(moves_.size()))});
        relabel(point, choices_[point]);
      }
    }
  }

  // On a surface, a price of twice the variance would turn away about all of a cluster's points.
  std::vector<float> price_rises() const {
    std::vector<float> rises;
    for (const Cluster& cluster : clusters_) {
      double variance = cluster.squares / cluster.size;
      for (const double sum : cluster.sum) variance -= sum * sum / cluster.size / cluster.size;
      const double excess = std::min(1.0, double(cluster.size - cap_) / cap_);
      rises.push_back(float(1.5 * std::max(variance, 0.0) * excess));
    }
    return rises;
  }

  float cost(int point, int c) const {
    float total = prices_[c];
    for (int a = 0; a < 3; ++a)
      total += (cloud_[a][point] - centers[a][c]) * (cloud_[a][point] - centers[a][c]);
    return total;
  }

  void sort_arrivals(int c) {
    gains_.clear();
    for (int m = clusters_[c].last_arrival; m >= 0; m = moves_[m].earlier)
      gains_.emplace_back(cost(moves_[m].point, c) - cost(moves_[m].point, moves_[m].from), m);
    std::ranges::sort(gains_);
    int& last = clusters_[c].last_arrival = -1;
    for (const auto& [loss, m] : gains_) moves_[m].earlier = std::exchange(last, m);
    if (gains_.size() > 1024) checkpoint();
  }

  // Sends back the arrivals that gained least. It ends, as all clusters were within the cap before.
  void undo_overfilling() {
    std::vector<int> pending(k_);
    std::iota(pending.begin(), pending.end(), 0);
    while (!pending.empty()) {
      const int c = pending.back();
      pending.pop_back();
      while (clusters_[c].size > cap_) {
        if (!std::exchange(clusters_[c].sorted, true)) sort_arrivals(c);
        const Move& move = moves_[clusters_[c].last_arrival];
        clusters_[c].last_arrival = move.earlier;
        relabel(move.point, move.from);
        if (clusters_[move.from].size == cap_ + 1) pending.push_back(move.from);
      }
    }
  }

  void place_centers() {
    for (int c = 0; c < k_; ++c)
      for (int a = 0; a < 3; ++a) centers[a][c] = float(clusters_[c].sum[a] / clusters_[c].size);
    store(prices_ + k_, splat(1e30f));
  }

  const Cloud& cloud_;
  const int k_, cap_;
  std::vector<Cluster> clusters_ = std::vector<Cluster>(k_);
  Buffer<float> prices_{size_t(k_), 0.0f};
  Buffer<int> choices_{size_t(padded(cloud_.size, kBlock))};
  std::vector<Box> boxes_;
  std::vector<Move> moves_;
  std::vector<std::pair<float, int>> gains_;

 public:
  Buffer<int> labels{size_t(cloud_.size), 0};
  Cloud centers{k_};
};

}  // namespace

int cluster_cap(int size, int k, double alpha) {
  return int(std::clamp(std::floor(alpha * size / k), std::ceil(double(size) / k), double(size)));
}

Clusters balanced_kmeans(const Points& points, std::span<int> rows, int k, int cap, int iterations,
                         const Random& random) {
  Cloud cloud = localize(points, rows, kMaxClusteredGap);
  Buffer<int> order(rows.size());
  std::ranges::copy(rows, order + 0);
  std::vector<int> ends = bisect(cloud, order, k, random);

  Lloyd lloyd(cloud, ends, cap);
  for (int i = 0; i < iterations && lloyd.step(); ++i) {
  }

  for (int c = 0; c < k; ++c) ends[c + 1] = ends[c] + lloyd.size_of(c);
  std::vector<int> cursor = ends;
  for (int i = 0; i < cloud.size; ++i) rows[cursor[lloyd.labels[i]]++] = order[i];
  return {std::move(ends), std::move(lloyd.centers)};
}

}  // namespace gridproj
