#include "superpoints/graph.hpp"

#include <Eigen/Eigenvalues>
#include <algorithm>
#include <numeric>
#include <span>
#include <utility>

#include "support/parallel.hpp"

namespace gridproj {
namespace {

using Eigen::Array3d;
using Eigen::Vector3d;
constexpr int kSuperpointsInATask = 256;  // superpoints

// Sums over the links between two superpoints.
struct Border {
  int from, to, links;
  Array3d offsets, squares;

  Border reversed() const { return {to, from, links, -offsets, squares}; }
  void add(const Border& other) {
    links += other.links, offsets += other.offsets, squares += other.squares;
  }
};

void sort_and_add_up(std::vector<Border>& borders) {
  std::ranges::stable_sort(borders, {}, [](const Border& b) { return std::pair(b.from, b.to); });
  size_t kept = 0;
  for (const Border& border : borders) {
    const bool repeats =
        kept > 0 && borders[kept - 1].from == border.from && borders[kept - 1].to == border.to;
    if (repeats)
      borders[kept - 1].add(border);
    else
      borders[kept++] = border;
  }
  borders.resize(kept);
}

void describe(const VoxelGraph& graph, std::span<const int> members, int s, SuperpointGraph& out) {
  const Vector3d origin(graph.centres[members[0]].data());
  Vector3d mean = Vector3d::Zero();
  Eigen::Matrix3d products = Eigen::Matrix3d::Zero();
  for (const int v : members) {
    const Vector3d offset = Vector3d(graph.centres[v].data()) - origin;
    mean += offset, products += offset * offset.transpose();
    out.sizes[s] += graph.sizes[v];
  }
  mean /= double(members.size());
  Eigen::SelfAdjointEigenSolver<Eigen::Matrix3d> solver;
  solver.computeDirect(products / double(members.size()) - mean * mean.transpose(),
                       Eigen::EigenvaluesOnly);
  Vector3d::Map(&out.centroids[3 * size_t(s)]) = origin + mean;
  Eigen::Vector3f::Map(&out.spreads[3 * size_t(s)]) =
      solver.eigenvalues().reverse().cwiseMax(0.0).cwiseSqrt().cast<float>();
}

// Appends the superpoint's borders, each in both directions.
void find_borders(const VoxelGraph& graph, const int32_t* labels, std::span<const int> members,
                  std::vector<Border>& borders) {
  const size_t first = borders.size();
  for (const int v : members) {
    for (const int n : graph.linked(v)) {
      if (labels[n] == labels[v]) continue;
      const Array3d offset = Array3d(graph.centres[n].data()) - Array3d(graph.centres[v].data());
      const Border link = {labels[v], labels[n], 1, offset, offset.square()};
      size_t known = borders.size();
      while (known > first && borders[known - 1].to != link.to) --known;
      if (known > first)
        borders[known - 1].add(link);
      else
        borders.push_back(link);
    }
  }
  for (size_t b = first, end = borders.size(); b < end; ++b)
    borders.push_back(borders[b].reversed());
}

void write_edge(const Border& border, double floor, size_t e, SuperpointGraph& out) {
  const auto measures = [&](size_t s) {
    const Array3d logs = (Eigen::Array3f(&out.spreads[3 * s]).cast<double>() + floor).log();
    return Eigen::Array4d(logs[0], logs[0] + logs[1], logs.sum(), std::log(double(out.sizes[s])));
  };
  const auto centroid = [&](size_t s) { return Array3d(&out.centroids[3 * s]); };
  const Array3d mean = border.offsets / border.links;
  const Array3d deviation = (border.squares / border.links - mean.square()).max(0.0).sqrt();
  const Array3d offset = centroid(border.to) - centroid(border.from);
  const Eigen::Array4d ratios = measures(border.to) - measures(border.from);
  float* features = &out.edge_features[e * kEdgeFeatures];
  for (const Array3d& part : {mean, deviation, offset})
    features = std::copy(part.begin(), part.end(), features);
  std::copy(ratios.begin(), ratios.end(), features);
  out.edges[2 * e] = border.from, out.edges[2 * e + 1] = border.to;
}

}  // namespace

SuperpointGraph superpoint_graph(const VoxelGraph& graph, const int32_t* labels, int count,
                                 int samples, double floor, const Random& random) {
  std::vector<int> firsts(count + 2), members(graph.size);
  for (int v = 0; v < graph.size; ++v) ++firsts[labels[v] + 2];
  std::partial_sum(firsts.begin(), firsts.end(), firsts.begin());
  for (int v = 0; v < graph.size; ++v) members[firsts[labels[v] + 1]++] = v;

  SuperpointGraph out;
  out.centroids.resize(3 * size_t(count)), out.spreads.resize(3 * size_t(count));
  out.sizes.resize(count), out.samples.resize(size_t(count) * samples);
  std::vector<std::vector<Border>> found((count + kSuperpointsInATask - 1) / kSuperpointsInATask);
  parallel_ranges(count, kSuperpointsInATask, [&](int begin, int end) {
    for (int s = begin; s < end; ++s) {
      const std::span own(members.begin() + firsts[s], members.begin() + firsts[s + 1]);
      describe(graph, own, s, out);
      find_borders(graph, labels, own, found[begin / kSuperpointsInATask]);
      Random draws = random.fork(s);
      for (int i = 0, size = int(own.size()); i < samples; ++i) {
        if (i < size) std::swap(own[i], own[i + draws.below(size - i)]);
        out.samples[size_t(s) * samples + i] = own[i % size];
      }
    }
  });

  // Each border goes to the task that has its first superpoint.
  std::vector<std::vector<Border>> borders(found.size());
  for (auto& list : found) {
    checkpoint();
    for (const Border& border : std::exchange(list, {}))
      borders[border.from / kSuperpointsInATask].push_back(border);
  }
  const int tasks = int(borders.size());
  parallel_for(tasks, tasks, [&](int t) { sort_and_add_up(borders[t]); });
  std::vector<size_t> first_edge = {0};
  for (const auto& list : borders) first_edge.push_back(first_edge.back() + list.size());
  out.edges.resize(2 * first_edge.back()),
      out.edge_features.resize(kEdgeFeatures * first_edge.back());
  parallel_for(tasks, tasks, [&](int t) {
    for (size_t i = 0; i < borders[t].size(); ++i)
      write_edge(borders[t][i], floor, first_edge[t] + i, out);
  });
  return out;
}

}  // namespace gridproj
