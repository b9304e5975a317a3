// Bowyer-Watson on a mesh of adjacent tetrahedra.
#include <algorithm>
#include <bit>
#include <numeric>
#include <stdexcept>

#include "geometry/sites.hpp"
#include "support/parallel.hpp"

namespace gridproj {
namespace {

class Mesh {
 public:
  explicit Mesh(const Sites& sites) : sites_(sites) {
    cells_.reserve(7 * size_t(sites.size()));
    // Each starting tetrahedron lacks one of the five sites, so lies opposite it in all the others.
    for (const Tetrahedron& corners : Sites::kStart) cells_.push_back({corners, corners});
    for (int site = Sites::kFirstInserted; site < sites.size(); ++site) {
      if (site % 64 == 0) checkpoint();
      insert(site);
    }
  }

  Graph graph() const;

 private:
  struct Cell {
    Tetrahedron corners;
    std::array<int, 4> across;  // the cell opposite each corner
    int mark = 0;               // site if that destroys it, -site if it was tested and stays
  };
  struct Face {
    int cell = -1, corner = 0;
  };

  int corner_of(int cell, int site) const {
    const Tetrahedron& corners = cells_[cell].corners;
    return int(std::find(corners.begin(), corners.end(), site) - corners.begin());
  }

  // A cell that holds the site, or a hull cell that faces it. Such walks never cycle in a
  // Delaunay mesh.
  int locate(int site) const {
    int cell = last_, previous = -1;
    if (const int k = corner_of(cell, Sites::kInfinite); k < 4) cell = cells_[cell].across[k];
    while (corner_of(cell, Sites::kInfinite) == 4) {
      const Cell& here = cells_[cell];
      int k = 0;
      while (k < 4 &&
             (here.across[k] == previous || sites_.orientation_with(here.corners, k, site) >= 0))
        ++k;
      if (k == 4) break;
      previous = std::exchange(cell, here.across[k]);
    }
    return cell;
  }

  void insert(int site) {
    const int first = last_ = locate(site);
    for (const int corner : cells_[first].corners) {
      if (corner != Sites::kInfinite && sites_.points[corner] == sites_.points[site])
        return repeats_.emplace_back(corner, site), void();
    }
    cavity_.assign(1, first);
    rim_.clear();
    cells_[first].mark = site;
    for (size_t i = 0; i < cavity_.size(); ++i) {
      for (int k = 0; k < 4; ++k) {
        const int next = cells_[cavity_[i]].across[k];
        Cell& cell = cells_[next];
        if (std::abs(cell.mark) != site) {
          cell.mark = sites_.conflict(cell.corners, site) ? site : -site;
          if (cell.mark == site) cavity_.push_back(next);
        }
        if (cell.mark != site) rim_.push_back({cavity_[i], k});
      }
    }
    fill_cavity(site);
    unused_.insert(unused_.end(), cavity_.begin(), cavity_.end());
  }

  void fill_cavity(int site) {
    open_.assign(std::bit_ceil(4 * rim_.size()), {});
    for (const auto [old, k] : rim_) {
      Cell cell = {cells_[old].corners, cells_[old].across};
      cell.corners[k] = site;
      last_ = add(cell);
      std::ranges::replace(cells_[cell.across[k]].across, old, last_);
      // Two new cells meet at each edge of the rim. The first to come waits in a hash table.
      for (int step = 1; step < 4; ++step) {
        const auto [a, b] =
            std::minmax(cell.corners[k ^ (step % 3 + 1)], cell.corners[k ^ ((step + 1) % 3 + 1)]);
        const uint64_t edge = uint64_t(a) << 32 | uint64_t(b);
        size_t slot = edge * 0x9e3779b97f4a7c15 >> 36;
        while (slot &= open_.size() - 1, open_[slot].first != 0 && open_[slot].first != edge)
          ++slot;
        if (const Face other = open_[slot].second; other.cell >= 0) {
          cells_[other.cell].across[other.corner] = last_;
          cells_[last_].across[k ^ step] = other.cell;
        }
        open_[slot] = {edge, {last_, k ^ step}};
      }
    }
  }

  int add(const Cell& cell) {
    if (unused_.empty()) {
      if (cells_.size() > 20'000'000 + 16 * size_t(sites_.size()))
        throw std::invalid_argument(
            "points: their Delaunay triangulation grows with the square of their number, as on two "
            "skew lines, and would not fit in memory; triangulate fewer points at a time");
      cells_.push_back(cell);
      return int(cells_.size()) - 1;
    }
    const int id = unused_.back();
    unused_.pop_back();
    cells_[id] = cell;
    return id;
  }

  const Sites& sites_;
  std::vector<Cell> cells_;
  std::vector<int> unused_, cavity_;
  std::vector<Face> rim_;
  std::vector<std::pair<uint64_t, Face>> open_;
  std::vector<Edge> repeats_;
  int last_ = 0;
};

Graph Mesh::graph() const {
  const auto for_each_corner = [&](auto visit) {
    for (int id = 0; id < int(cells_.size()); ++id) {
      if (id % 65536 == 65535) checkpoint();
      if (cells_[id].mark <= 0)
        for (const int site : cells_[id].corners) visit(id, site);
    }
  };
  std::vector<size_t> star_start(sites_.size() + 1);
  for_each_corner([&](int, int site) { ++star_start[site]; });
  std::partial_sum(star_start.begin(), star_start.end(), star_start.begin());
  Buffer<int> stars(star_start.back());
  for_each_corner([&](int id, int site) { stars[--star_start[site]] = id; });

  std::vector<Edge> edges;
  edges.reserve(cells_.size() + sites_.size());
  const auto link = [&](int a, int b) {
    if (std::max(sites_.rows[a], sites_.rows[b]) < sites_.input_size)
      edges.emplace_back(sites_.rows[a], sites_.rows[b]);
  };
  std::vector<int> linked_to(sites_.size());
  for (int site = 1; site < sites_.size(); ++site) {
    if (site % 1024 == 0) checkpoint();
    for (size_t i = star_start[site]; i < star_start[site + 1]; ++i)
      for (const int other : cells_[stars[i]].corners)
        if (other > site && std::exchange(linked_to[other], site) != site) link(site, other);
  }
  for (const auto& [a, b] : repeats_) link(a, b);
  return from_edges(sites_.input_size, edges);
}

}  // namespace

Graph triangulate_by_walk(const Sites& sites) { return Mesh(sites).graph(); }

}  // namespace gridproj
