#pragma once

#include <span>
#include <vector>

#include "geometry/frame.hpp"
#include "support/random.hpp"

namespace gridproj {

struct Clusters {
  std::vector<int> ends;  // cluster c is rows[ends[c] .. ends[c + 1])
  Cloud centers;          // in the frame that localize() gave the points
};

// For localize(): clusters may lie far apart, as long as their points keep their precision.
inline constexpr double kMaxClusteredGap = 64;

// The most points that one of k clusters may hold: alpha times the mean, or what it takes to fit.
int cluster_cap(int size, int k, double alpha);

// Algorithm 1. Reorders `rows` into k compact clusters, none empty and none above `cap`.
Clusters balanced_kmeans(const Points& points, std::span<int> rows, int k, int cap, int iterations,
                         const Random& random);

}  // namespace gridproj
