#include "projection/tiling.hpp"

namespace gridproj {
namespace {

constexpr int kSwapSweeps = 4, kRounds = 3;  // of swapping tiles, and of turning them

// The tiles, with a margin that stays empty.
class Floor {
 public:
  Floor(const std::vector<Cell>& tiles, int grid, const Contacts& contacts)
      : k_(int(tiles.size())),
        width_(grid + 2),
        links_(k_ + 1, k_ + 1, 0),
        worth_(width_ * width_, k_ + 1, 0),
        occupant_(width_ * width_, k_),
        place_(k_ + 1) {
    for (const Contact& pair : contacts.pairs)
      links_[pair.from][pair.to] = links_[pair.to][pair.from] = pair.end - pair.begin;
    for (int row = 1; row <= grid; ++row)
      for (int column = 1; column <= grid; ++column) cells_.push_back(row * width_ + column);
    for (int c = 0; c < k_; ++c) put(c, (tiles[c].row + 1) * width_ + tiles[c].column + 1);
  }

  // Makes the cluster's best swap, and returns whether any gained.
  bool improve(int cluster) {
    const int from = place_[cluster];
    int best = worth_[from][cluster], chosen = from;
    for (const int to : cells_) {
      const int other = occupant_[to], apart = std::abs(to - from);
      int gain = worth_[to][cluster] + worth_[from][other] - worth_[to][other];
      if (apart == 1 || apart == width_) gain += 2 * links_[cluster][other];  // they stay together
      if (gain > best) best = gain, chosen = to;
    }
    if (chosen == from) return false;
    const int other = occupant_[chosen];
    put(cluster, chosen), put(other, from);
    return true;
  }

  Cell tile_of(int cluster) const {
    return {place_[cluster] / width_ - 1, place_[cluster] % width_ - 1};
  }

 private:
  void put(int cluster, int at) {
    const int *come = links_[cluster], *gone = links_[std::exchange(occupant_[at], cluster)];
    place_[cluster] = at;
    for (int c = 0; c < k_; c += simd::kLanes) {
      const simd::Ints change = simd::load(come + c) - simd::load(gone + c);
      for (const int step : {-width_, -1, 1, width_})
        simd::store(worth_[at + step] + c, simd::load(worth_[at + step] + c) + change);
    }
  }

  const int k_, width_;  // cluster k stands for none
  Matrix<int> links_;
  Matrix<int> worth_;  // [tile][cluster]: the cluster's links to the four tiles around
  std::vector<int> cells_, occupant_, place_;
};

struct Turn {  // a 2 x 2 matrix
  float at[2][2] = {};
};

// The rotation or reflection R that makes the sum of (R x) . y greatest, from the sum of y x^T.
Turn best_turn(const Turn& sums) {
  const auto& m = sums.at;
  const float cos = m[0][0] + m[1][1], sin = m[1][0] - m[0][1];
  const float mirror_cos = m[0][0] - m[1][1], mirror_sin = m[1][0] + m[0][1];
  const float plain = std::sqrt(cos * cos + sin * sin);
  const float mirrored = std::sqrt(mirror_cos * mirror_cos + mirror_sin * mirror_sin);
  if (std::max(plain, mirrored) < 1e-6f) return {{{1, 0}, {0, 1}}};
  if (plain >= mirrored) return {{{cos / plain, -sin / plain}, {sin / plain, cos / plain}}};
  const float c = mirror_cos / mirrored, s = mirror_sin / mirrored;
  return {{{c, s}, {s, -c}}};
}

// What one cluster knows of a neighbour in an adjacent tile.
struct Seam {
  int other;
  Turn towards;  // the sum over links of (the way to the other's tile) x^T
  Turn along;    // and of (the other end's place in its own layout) x^T
};

std::vector<std::vector<Seam>> seams_of(const Layout& layout, const std::vector<Cell>& tiles,
                                        const Contacts& contacts) {
  std::vector<std::vector<Seam>> seams(tiles.size());
  for (const Contact& pair : contacts.pairs) {
    const Cell from = tiles[pair.from], to = tiles[pair.to];
    const int way[] = {to.row - from.row, to.column - from.column};
    if (std::abs(way[0]) + std::abs(way[1]) != 1) continue;
    Seam there{pair.to, {}, {}}, back{pair.from, {}, {}};
    for (int l = pair.begin; l < pair.end; ++l) {
      const auto [i, j] = contacts.links[l];
      for (const int a : {0, 1}) {
        for (const int b : {0, 1}) {
          there.towards.at[a][b] += float(way[a]) * layout[b][i];
          back.towards.at[a][b] -= float(way[a]) * layout[b][j];
          back.along.at[b][a] = there.along.at[a][b] += layout[a][j] * layout[b][i];
        }
      }
    }
    seams[pair.from].push_back(there), seams[pair.to].push_back(back);
  }
  return seams;
}

}  // namespace

void arrange_tiles(std::vector<Cell>& tiles, int grid, const Contacts& contacts) {
  Floor floor(tiles, grid, contacts);
  bool changed = true;
  for (int sweep = 0; sweep < kSwapSweeps && std::exchange(changed, false); ++sweep)
    for (int c = 0; c < int(tiles.size()); ++c) changed |= floor.improve(c);
  for (int c = 0; c < int(tiles.size()); ++c) tiles[c] = floor.tile_of(c);
}

void face_neighbours(Layout& layout, const std::vector<int>& ends, const std::vector<Cell>& tiles,
                     const Contacts& contacts) {
  const auto seams = seams_of(layout, tiles, contacts);
  std::vector<Turn> turns(tiles.size());  // zero until chosen
  for (int round = 0; round < kRounds; ++round) {
    for (size_t c = 0; c < tiles.size(); ++c) {
      Turn sums;
      for (const Seam& seam : seams[c]) {
        const auto& turn = turns[seam.other].at;
        for (const int a : {0, 1})
          for (const int b : {0, 1})
            sums.at[a][b] += seam.towards.at[a][b] + turn[a][0] * seam.along.at[0][b] +
                             turn[a][1] * seam.along.at[1][b];
      }
      turns[c] = best_turn(sums);
    }
  }
  for (size_t c = 0; c < tiles.size(); ++c) {
    const auto& turn = turns[c].at;
    for (int i = ends[c]; i < ends[c + 1]; ++i) {
      const float x = layout[0][i], y = layout[1][i];
      for (const int a : {0, 1}) layout[a][i] = turn[a][0] * x + turn[a][1] * y;
    }
  }
}

}  // namespace gridproj
