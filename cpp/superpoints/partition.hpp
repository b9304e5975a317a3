#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "geometry/predicates.hpp"

namespace gridproj {

// Voxels, in an order that keeps neighbours close, with their graph.
struct VoxelGraph {
  static constexpr int kLinks = 10;  // of each voxel's neighbours

  int size;
  const Point* centres;
  const int32_t* sizes;       // points in each
  const int32_t* neighbours;  // (size, stride)
  int stride;

  std::span<const int32_t, kLinks> linked(int v) const {
    return std::span<const int32_t, kLinks>(neighbours + size_t(v) * stride, kLinks);
  }
};

// What should be even within a superpoint.
struct Table {
  const float* values;  // (size, columns)
  int columns;
};

// Each voxel's superpoint, numbered from 0. Each is connected in the graph, and there are exactly
// `count` unless there are fewer voxels or more pieces. Position times `spatial` counts as a table.
std::vector<int> partition(const VoxelGraph& graph, const std::vector<Table>& tables,
                           double spatial, int count);

}  // namespace gridproj
