// Merging lowers the energy  sum of weight * |f - mean|^2  +  lambda * (weight of cut links)  for
// an ever larger lambda, with no graph cut, and so can stop at any count.
#pragma once

#include <vector>

#include "support/arrays.hpp"

namespace gridproj {

struct Link {
  int a, b;
  float weight;
};

struct Regions {
  int quads;                        // in one region's features
  std::vector<simd::Float4> means;  // of the features
  std::vector<float> weights;
  std::vector<Link> links;

  int size() const { return int(weights.size()); }
  const simd::Float4* mean(int r) const { return &means[size_t(r) * quads]; }

  // Leaves one link for each pair of regions.
  void add_up_links();

  // Merges linked regions, those that cost least first, down to `count` if the links allow.
  // Renumbers `labels` to match.
  void merge(int count, std::vector<int>& labels);
};

}  // namespace gridproj
