#pragma once

#include <array>
#include <vector>

#include "superpoints/partition.hpp"
#include "support/random.hpp"

namespace gridproj {

// The mean and the deviation of the offsets across the border (3 + 3), the offset of the centroids
// (3), and the log ratios of length, surface, volume and number of points (4).
inline constexpr int kEdgeFeatures = 13;

struct SuperpointGraph {
  std::vector<double> centroids;  // (count, 3)
  std::vector<float> spreads;     // (count, 3): deviations along the principal axes, largest first
  std::vector<int64_t> sizes;     // (count), in points
  std::vector<int32_t> samples;   // (count, samples) voxels, repeated only if there are too few
  std::vector<int32_t> edges;     // (m, 2): sorted, and each in both directions
  std::vector<float> edge_features;  // (m, kEdgeFeatures), of the second end as seen from the first
};

// `labels` gives each voxel's superpoint, and none of the `count` is empty. Ratios take spreads to
// be `floor` larger than they are, so that they are finite.
SuperpointGraph superpoint_graph(const VoxelGraph& graph, const int32_t* labels, int count,
                                 int samples, double floor, const Random& random);

}  // namespace gridproj
