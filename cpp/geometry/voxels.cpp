#include "geometry/voxels.hpp"

#include <bit>
#include <numeric>

#include "geometry/cell_table.hpp"
#include "geometry/kd_tree.hpp"

namespace gridproj {
namespace {

constexpr int kBucketSize = 512, kTableBits = 11;

// Numbers the distinct cells of one leaf from 0, and counts them.
int number_cells(const KdTree::Entry* entries, int count, int* numbers) {
  int first_with[1 << kTableBits], cells = 0;
  std::ranges::fill(first_with, -1);
  for (int i = 0; i < count; ++i) {
    uint64_t hash = 0;
    for (const double value : entries[i].at)
      hash = (std::rotl(hash, 29) ^ std::rotl(std::bit_cast<uint64_t>(value), 24)) *
             0x9e3779b97f4a7c15;
    size_t slot = hash >> (64 - kTableBits);
    while (first_with[slot] >= 0 && entries[first_with[slot]].at != entries[i].at)
      slot = (slot + 1) % std::size(first_with);
    if (first_with[slot] < 0) first_with[slot] = i, numbers[i] = cells++;
    numbers[i] = numbers[first_with[slot]];
  }
  return cells;
}

}  // namespace

Voxels voxelize(const Points& points, const Point& sides) {
  const KdTree tree(points.size, kBucketSize, [&](int row) {
    Point cell = points[row];
    for (int a = 0; a < 3; ++a)  // adding zero makes -0 the same bits as 0
      cell[a] = std::clamp(std::floor(cell[a] / sides[a]), -1e300, 1e300) + 0.0;
    return cell;
  });
  const int leaves = int(tree.leaves.size());
  const auto for_each_leaf = [&](auto visit) {
    parallel_ranges(leaves, 32, [&](int begin, int end) {
      for (int l = begin; l < end; ++l) visit(l, tree.nodes[tree.leaves[l]]);
    });
  };

  Buffer<int> numbers(points.size);
  std::vector<int> firsts(leaves + 1);
  for_each_leaf([&](int l, const KdTree::Node& leaf) {
    firsts[l + 1] =
        number_cells(tree.entries + leaf.begin, leaf.end - leaf.begin, numbers + leaf.begin);
  });
  std::partial_sum(firsts.begin(), firsts.end(), firsts.begin());

  const int count = firsts.back();
  Voxels voxels{count, Buffer<int>(points.size), Buffer<Point>(count), Buffer<int>(count)};
  for_each_leaf([&](int l, const KdTree::Node& leaf) {
    std::fill(voxels.sizes + firsts[l], voxels.sizes + firsts[l + 1], 0);
    std::fill(voxels.centres + firsts[l], voxels.centres + firsts[l + 1], Point{});
    for (int i = leaf.begin; i < leaf.end; ++i) {
      const int voxel = voxels.of_point[tree.entries[i].row] = firsts[l] + numbers[i];
      const Point point = points[tree.entries[i].row];
      const double share = 1.0 / ++voxels.sizes[voxel];
      for (int a = 0; a < 3; ++a)
        voxels.centres[voxel][a] += point[a] * share - voxels.centres[voxel][a] * share;
    }
  });
  return voxels;
}

std::vector<int32_t> lowest_points(const Points& points, double side) {
  CellTable<3> cubes;
  std::vector<int32_t> rows;
  for (int i = 0; i < points.size; ++i) {
    if (i % 65536 == 65535) checkpoint();
    const Point point = points[i];
    const size_t cube = cubes.add(cell_of<3>(point, side));
    if (cube == rows.size()) rows.push_back(i);
    if (is_lower(point, points[rows[cube]])) rows[cube] = i;
  }
  return rows;
}

void voxel_members(const Points& points, const int32_t* of_point, int count, int size,
                   bool by_height, int32_t* rows) {
  std::vector<int> firsts(count + 1), sorted(points.size);
  for (int i = 0; i < points.size; ++i) ++firsts[of_point[i]];
  std::partial_sum(firsts.begin(), firsts.end(), firsts.begin());
  for (int i = points.size - 1; i >= 0; --i) sorted[--firsts[of_point[i]]] = i;
  parallel_ranges(count, 8192, [&](int begin, int end) {
    for (size_t v = begin; v < size_t(end); ++v) {
      const std::span own(sorted.data() + firsts[v], sorted.data() + firsts[v + 1]);
      if (by_height) std::ranges::sort(own, is_lower, [&](int row) { return points[row]; });
      for (int i = 0; i < size; ++i) rows[v * size + i] = own[own.size() * i / size];
    }
  });
}

double point_spacing(const Points& points, Random random) {
  using Doubles = double __attribute__((vector_size(simd::kBytes)));
  constexpr int kWidth = simd::kLanes / 2, kSamples = 64, kRank = 8;
  double radii[kSamples];
  Point samples[kSamples];
  for (Point& sample : samples) sample = points[random.below(points.size)];

  // Each sample keeps its least distinct squared distances, so that repeats count as one place.
  parallel_ranges(kSamples, kSamples / 4, [&](int first, int last) {
    constexpr int kVectors = kSamples / 4 / kWidth;
    Doubles at[kVectors][3], least[kVectors][kRank];
    for (int s = first; s < last; ++s) {
      for (int a = 0; a < 3; ++a) at[(s - first) / kWidth][a][s % kWidth] = samples[s][a];
      for (Doubles& rank : least[(s - first) / kWidth]) rank[s % kWidth] = INFINITY;
    }
    std::visit(
        [&](const auto* xyz) {
          for (int i = 0; i < points.size; ++i, xyz += 3) {
            if (i % 65536 == 65535) checkpoint();
            for (int v = 0; v < kVectors; ++v) {
              const Doubles x = at[v][0] - double(xyz[0]), y = at[v][1] - double(xyz[1]),
                            z = at[v][2] - double(xyz[2]);
              Doubles square = x * x + y * y + z * z;
              if (!simd::less((simd::Ints)(square < least[v][kRank - 1]), simd::Ints{})) continue;
              square = square > 0 ? square : INFINITY;
              for (Doubles& rank : least[v]) {
                const Doubles larger = square == rank ? INFINITY : simd::max(square, rank);
                rank = simd::min(square, rank);
                square = larger;
              }
            }
          }
        },
        points.xyz);
    for (int s = first; s < last; ++s) {
      radii[s] = 0;
      for (const Doubles& rank : least[(s - first) / kWidth])
        if (std::isfinite(rank[s % kWidth])) radii[s] = std::sqrt(rank[s % kWidth]);
    }
  });
  std::ranges::sort(radii);
  return radii[kSamples / 2];
}

}  // namespace gridproj
