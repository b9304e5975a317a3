#pragma once

#include "geometry/frame.hpp"

namespace gridproj {

// Linearity, planarity, scattering and verticality, each from 0 to 1.
inline constexpr int kShapeFeatures = 4;
// How far the nearest 5 and then all k neighbours rise and fall; how far the 3rd and kth are.
inline constexpr int kReachFeatures = 6;
// Of the plane through the neighbours: how far its normal points up, its roughness, and the point's
// distance above it. Then the point's height over their mean.
inline constexpr int kPlaneFeatures = 4;
inline constexpr int kLocalFeatures = kShapeFeatures + kReachFeatures + kPlaneFeatures;

// Writes each point's k nearest neighbours to an (n, k) array, and the shape of the point with its
// kNeighbours nearest to an (n, kShapeFeatures) one.
void describe_neighbourhoods(const Points& points, int k, int32_t* neighbours, float* shapes);

// The same with all kLocalFeatures, in the order above. Lengths are in units of `side`, squashed.
void describe_level(const Points& points, double side, int k, int32_t* neighbours, float* features);

// A point, and the piece of surface that its kNeighbours nearest make.
struct Surface {
  std::array<float, 3> point, centre, normal;  // the normal points either way
  float radius, linearity, scattering;
};

// Writes each point's k nearest neighbours, its surface, and how far its third neighbour is.
void describe_surfaces(const Points& points, int k, int32_t* neighbours, Surface* surfaces,
                       float* gaps);

}  // namespace gridproj
