// Nearest neighbours in a large cloud. The points of a leaf search together, one in each lane.
#pragma once

#include <functional>

#include "geometry/frame.hpp"

namespace gridproj {

inline constexpr int kNeighbours = 20;

// Up to a vector of points with their neighbours, nearest first. Distances that differ by less than
// one part in 10,000 may come in either order. A cloud too small to fill the list repeats the
// point.
struct Neighbourhoods {
  int count;
  int rows[simd::kLanes];
  double unit;                           // of the coordinates here
  simd::Floats at[3];                    // of the points
  int slots[kNeighbours][simd::kLanes];  // of their neighbours, in the two tables below
  const simd::Float4* places;
  const int* rows_of_slots;
};

// `visit` is called from several threads, once for each point.
void for_each_neighbourhood(const Points& points,
                            const std::function<void(const Neighbourhoods&)>& visit);

// Writes the first k neighbours of each point to its row of an (n, k) array.
inline void write_neighbours(const Neighbourhoods& found, int k, int32_t* out) {
  for (int lane = 0; lane < found.count; ++lane)
    for (int rank = 0; rank < k; ++rank)
      out[size_t(found.rows[lane]) * k + rank] = found.rows_of_slots[found.slots[rank][lane]];
}

}  // namespace gridproj
