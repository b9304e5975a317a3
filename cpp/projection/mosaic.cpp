#include "projection/mosaic.hpp"

#include "projection/refine.hpp"
#include "projection/tiling.hpp"

namespace gridproj {
namespace {

using namespace simd;
constexpr float kSpacing = 1.15f;   // spreads a patch to the edges of its tile
constexpr float kLinkShare = 0.8f;  // of the links, that a true radius would still hold

// The image, with a margin that stays empty.
class Canvas {
 public:
  Canvas(const Cloud& cloud, const float* radii, int side)
      : cloud_(cloud), radii_(radii), side_(side), occupant_(side + 2, side + 2, -1) {}

  int& at(Cell cell) { return occupant_[cell.row + 1][cell.column + 1]; }

  // Swaps the cells of a square window, for the sake of its points and of those around it.
  void refine_window(Cell corner, int side, bool is_refined) {
    const Cell low{std::max(corner.row, 0), std::max(corner.column, 0)};
    const Cell high{std::min(corner.row + side, side_) - 1,
                    std::min(corner.column + side, side_) - 1};
    count_ = 0;
    members_.resize((side + 2) * (side + 2)), cells_.resize(members_.size());
    for (int row = low.row; row <= high.row; ++row)
      for (int column = low.column; column <= high.column; ++column) gather({row, column});
    const int size = count_;
    if (size == 0) return;
    for (int row = low.row - 1; row <= high.row + 1; ++row)
      gather({row, low.column - 1}), gather({row, high.column + 1});
    for (int column = low.column; column <= high.column; ++column)
      gather({low.row - 1, column}), gather({high.row + 1, column});

    cells_.resize(count_);
    Cloud near(count_);
    Buffer<float> radii(near.size, 0.0f);
    for (int i = 0; i < near.size; ++i) {
      for (int a = 0; a < 3; ++a) near[a][i] = cloud_[a][members_[i]];
      radii[i] = radii_[members_[i]];
    }
    for (int i = 0; i < size; ++i) at(cells_[i]) = -1;
    refine_within(cells_, size, affinities(near, radii, size), low, high, is_refined);
    for (int i = 0; i < size; ++i) at(cells_[i]) = members_[i];
  }

  std::vector<Cell> cells() {
    std::vector<Cell> cells(cloud_.size);
    for (int row = 0; row < side_; ++row)
      for (int column = 0; column < side_; ++column)
        if (const int point = at({row, column}); point >= 0) cells[point] = {row, column};
    return cells;
  }

 private:
  void gather(Cell cell) {
    members_[count_] = at(cell), cells_[count_] = cell;
    count_ += at(cell) >= 0;
  }

  const Cloud& cloud_;
  const float* radii_;
  const int side_;
  Matrix<int> occupant_;
  int count_ = 0;
  std::vector<int> members_;
  std::vector<Cell> cells_;
};

// Centred, about as large as a unit square, and most of the way to being one.
void copy_squared_up(const Layout& patch, Layout& whole, int first) {
  const std::pair<float, float> spreads[] = {spread_of(patch[0], patch.size),
                                             spread_of(patch[1], patch.size)};
  const float stretch = std::sqrt(std::sqrt(spreads[0].second / spreads[1].second));
  for (int a = 0; a < 2; ++a) {
    const auto [mean, deviation] = spreads[a];
    const float scale = (a == 0 ? stretch : 1 / stretch) / std::sqrt(12.0f) / deviation;
    for (int i = 0; i < patch.size; ++i) whole[a][first + i] = (patch[a][i] - mean) * scale;
  }
}

Layout part_of(const Layout& whole, int begin, int end) {
  Layout part(end - begin);
  for (int a = 0; a < 2; ++a) std::copy(whole[a] + begin, whole[a] + end, part[a]);
  return part;
}

// A radius was found within one cluster. Neighbours across its border make the true one smaller.
void shrink_radii(float* radii, int size, const Contacts& contacts) {
  Buffer<float> counts(size, float(kWindowNeighbours));
  for (const auto [from, to] : contacts.links) counts[from] += kLinkShare, counts[to] += kLinkShare;
  for (int i = 0; i < size; i += kLanes)
    store(radii + i, load(radii + i) * sqrt(float(kWindowNeighbours) / load(counts + i)));
}

}  // namespace

std::vector<Cell> mosaic(const Points& points, std::span<const int> rows, Clusters clusters,
                         int grid, int side, Distance distance, const Random& random) {
  const std::vector<int>& ends = clusters.ends;
  const int k = int(ends.size()) - 1;
  double unit, own_unit;
  const Cloud cloud = localize(points, rows, kMaxClusteredGap, &unit);
  Layout layout(cloud.size);
  Buffer<float> radii(cloud.size, 0.0f);
  for (int c = 0; c < k; ++c) {
    const auto own = rows.subspan(ends[c], ends[c + 1] - ends[c]);
    Cloud patch = localize(points, own, kMaxDrawnGap, &own_unit);
    const Sketch drawn = sketch(patch, distance, random.fork(c));
    copy_squared_up(drawn.layout, layout, ends[c]);
    const float scale = float(std::min(own_unit / unit, 1.0));
    for (int i = 0; i < patch.size; ++i) radii[ends[c] + i] = drawn.radii[i] * scale;
  }

  const Contacts contacts = find_contacts(cloud, ends, radii);
  shrink_radii(radii, cloud.size, contacts);
  std::vector<Cell> tiles = draw(std::move(clusters.centers), grid, distance, random);
  arrange_tiles(tiles, grid, contacts);
  face_neighbours(layout, ends, tiles, contacts);

  Canvas canvas(cloud, radii, grid * side);
  for (int c = 0; c < k; ++c) {
    int point = ends[c];
    for (const Cell cell : discretize(part_of(layout, point, ends[c + 1]), side, kSpacing))
      canvas.at(within(tiles[c], side, cell)) = point++;
  }
  // Within each tile, and then in windows that lie across their borders.
  for (const int shift : {0, side / 2}) {
    for (int row = -shift; row < grid * side; row += side) {
      checkpoint();
      for (int column = -shift; column < grid * side; column += side)
        canvas.refine_window({row, column}, side, shift > 0);
    }
  }
  return canvas.cells();
}

}  // namespace gridproj
