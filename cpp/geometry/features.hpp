#pragma once

#include "geometry/frame.hpp"

namespace gridproj {

// Linearity, planarity, scattering and verticality, each from 0 to 1.
inline constexpr int kShapeFeatures = 4;

// Writes each point's k nearest neighbours to an (n, k) array, and the shape of the point with its
// kNeighbours nearest to an (n, kShapeFeatures) one.
void describe_neighbourhoods(const Points& points, int k, int32_t* neighbours, float* shapes);

}  // namespace gridproj
