#include "geometry/delaunay.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

#include "geometry/sites.hpp"
#include "support/parallel.hpp"
#include "support/random.hpp"

namespace gridproj {
namespace {

std::pair<Point, Point> bounds(const std::vector<Point>& points, std::span<const int> rows) {
  Point low = points[rows[0]], high = low;
  for (const int row : rows) {
    for (int axis = 0; axis < 3; ++axis) {
      low[axis] = std::min(low[axis], points[row][axis]);
      high[axis] = std::max(high[axis], points[row][axis]);
    }
  }
  return {low, high};
}

void sort_spatially(const std::vector<Point>& points, std::span<int> rows) {
  if (rows.size() <= 4) return;
  if (rows.size() > 4096) checkpoint();
  const auto [low, high] = bounds(points, rows.first(std::min<size_t>(rows.size(), 4096)));
  int axis = 0;
  for (const int other : {1, 2})
    if (high[other] - low[other] > high[axis] - low[axis]) axis = other;
  const size_t half = rows.size() / 2;
  std::nth_element(rows.begin(), rows.begin() + half, rows.end(),
                   [&](int a, int b) { return points[a][axis] < points[b][axis]; });
  sort_spatially(points, rows.first(half));
  sort_spatially(points, rows.subspan(half));
}

// Random rounds of growing size keep cavities small; sorting each round keeps walks short.
std::vector<int> insertion_order(const std::vector<Point>& points) {
  std::vector<int> rows(points.size());
  Random random(0);
  for (int i = 0; i < int(rows.size()); ++i) {
    if (i % 65536 == 65535) checkpoint();
    const int other = random.below(i + 1);
    rows[i] = rows[other];
    rows[other] = i;
  }
  for (size_t end = rows.size(); end > kMaxScanSites; end /= 4)
    sort_spatially(points, std::span(rows).subspan(end / 4, end - end / 4));
  return rows;
}

}  // namespace

Sites::Sites(const std::vector<Point>& input) : input_size(int(input.size())) {
  const std::vector<int> order = insertion_order(input);

  // Measuring from the corner nearest the origin, by a power of two, rounds as little as can be.
  const auto [low, high] = bounds(input, order);
  Point origin;
  double reach = 0x1p-960;
  for (int axis = 0; axis < 3; ++axis) {
    origin[axis] = std::clamp(0.0, low[axis], high[axis]);
    reach = std::max({reach, high[axis] - origin[axis], origin[axis] - low[axis]});
  }
  const double scale = std::ldexp(1.0, 58 - std::ilogb(reach));
  points.resize(1 + input.size());
  rows.resize(1 + input.size(), input_size);
  for (int i = 0; i < input_size; ++i) {
    rows[1 + i] = order[i];
    for (int axis = 0; axis < 3; ++axis)
      points[1 + i][axis] = std::nearbyint((input[order[i]][axis] - origin[axis]) * scale);
  }

  // Start from site 1 and three made-up sites, then trade each of those for a real one if any fits.
  Tetrahedron start = {1};
  for (int axis = 0; axis < 3; ++axis) {
    start[1 + axis] = size();
    points.push_back(points[1]);
    points.back()[axis] += 0x1p59;
    rows.push_back(input_size);
  }
  for (int site = 2, made_up = 3; site <= input_size && made_up > 0; ++site) {
    if (site % 65536 == 0) checkpoint();
    for (int corner = 1; corner < 4; ++corner) {
      if (start[corner] <= input_size || orientation_with(start, corner, site) == 0) continue;
      start[corner] = site;
      --made_up;
      break;
    }
  }
  std::sort(start.begin(), start.end());
  const auto swap_sites = [&](int a, int b) {
    std::swap(points[a], points[b]);
    std::swap(rows[a], rows[b]);
  };
  for (int corner = 1; corner < 4; ++corner) swap_sites(1 + corner, start[corner]);
  if (orientation(points[1], points[2], points[3], points[4]) < 0) swap_sites(3, 4);
  int kept = kFirstInserted;
  for (int site = kFirstInserted; site < size(); ++site)
    if (rows[site] != input_size) swap_sites(kept++, site);
  points.resize(kept);
  rows.resize(kept);
}

int Sites::orientation_with(Tetrahedron corners, int corner, int site) const {
  corners[corner] = site;
  return orientation(points[corners[0]], points[corners[1]], points[corners[2]],
                     points[corners[3]]);
}

bool Sites::conflict(const Tetrahedron& corners, int site) const {
  const auto inside = [&](const Tetrahedron& t) {
    return in_sphere(points[t[0]], points[t[1]], points[t[2]], points[t[3]], points[site]);
  };
  const int infinite = int(std::find(corners.begin(), corners.end(), kInfinite) - corners.begin());
  if (infinite == 4) return inside(corners) > 0;
  if (const int side = orientation_with(corners, infinite, site)) return side > 0;

  // In the plane of a hull face, the test is its circle: any sphere through the face will do.
  Tetrahedron finite = corners;
  int side = 0;
  while (side == 0) side = orientation_with(corners, infinite, ++finite[infinite]);
  return side * inside(finite) > 0;
}

Graph delaunay(const std::vector<Point>& points) {
  const Sites sites(points);
  return sites.size() <= kMaxScanSites ? triangulate_by_scan(sites) : triangulate_by_walk(sites);
}

}  // namespace gridproj
