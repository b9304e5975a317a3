#include "geometry/knn.hpp"

#include "geometry/kd_tree.hpp"

namespace gridproj {
namespace {

using namespace simd;
using Node = KdTree::Node;
constexpr int kLeafSize = 16;

// A key is a squared distance whose last bits give way to the candidate's slot, so that each step
// of keeping a sorted list is one integer minimum or maximum.
constexpr int kSlots = 1024;
constexpr int32_t kUnfilled = 0x7f000000;

class Search {
 public:
  explicit Search(const KdTree& tree) : tree_(tree) {}

  // `path` leads from the root to the leaf that holds entries first .. first + count.
  const Neighbourhoods& run(const std::vector<int>& path, int first, int count) {
    const Node& parent = tree_.nodes[path[std::max<int>(int(path.size()) - 2, 0)]];
    origin_ = tree_.entries[first].at;
    found_.unit = std::max(parent.extent(), 1e-300);
    scale_ = 1 / found_.unit;
    found_.count = count;
    for (int lane = 0; lane < kLanes; ++lane) {
      const int entry = own_[lane] = first + std::min(lane, count - 1);
      found_.rows[lane] = rows_[lane] = int(tree_.entries[entry].row);
      places_[lane] = local(tree_.entries[entry].at);
      for (int a = 0; a < 3; ++a) found_.at[a][lane] = places_[lane][a];
    }
    used_ = kLanes;
    for (Ints& key : keys_) key = iota(kUnfilled);

    visit(path.back());
    for (size_t depth = path.size() - 1; depth > 0; --depth) {
      const int above = path[depth - 1];
      visit(path[depth] == above + 1 ? above + tree_.nodes[above].second : above + 1);
    }
    for (int rank = 0; rank < kNeighbours; ++rank)
      store(found_.slots[rank], keys_[rank] & (kSlots - 1));
    found_.places = places_, found_.rows_of_slots = rows_;
    return found_;
  }

 private:
  Float4 local(const Point& p) const {
    const Float4 near = {float((p[0] - origin_[0]) * scale_), float((p[1] - origin_[1]) * scale_),
                         float((p[2] - origin_[2]) * scale_), 0};
    return max(min(near, Float4{} + 1e18f), Float4{} - 1e18f);
  }

  Floats square_to(const Node& node) const {
    const Float4 low = local(node.low), high = local(node.high);
    Floats square = {};
    for (int a = 0; a < 3; ++a) {
      const Floats gap = max(max(low[a] - found_.at[a], found_.at[a] - high[a]), Floats{});
      square += gap * gap;
    }
    return square;
  }

  void visit(int id) { visit(id, square_to(tree_.nodes[id])); }

  void visit(int id, Floats square) {
    if (!less((Ints)square, keys_[kNeighbours - 1] & -kSlots)) return;
    const Node& node = tree_.nodes[id];
    if (node.second == 0) return scan(node.begin, std::min(node.end, node.begin + kNeighbours + 1));
    const int children[] = {id + 1, id + node.second};
    const Floats squares[] = {square_to(tree_.nodes[children[0]]),
                              square_to(tree_.nodes[children[1]])};
    const int nearer = sum(squares[1] - squares[0]) < 0;
    visit(children[nearer], squares[nearer]);
    visit(children[!nearer], squares[!nearer]);
  }

  void scan(int begin, int end) {
    if (used_ + end - begin > kSlots) free_slots();
    // First sift the entries with no branch, then sort in those that any lane wants.
    Ints wanted[kNeighbours + 1];
    int count = 0;
    for (int entry = begin; entry < end; ++entry) {
      const Float4 place = places_[used_ + count] = local(tree_.entries[entry].at);
      rows_[used_ + count] = int(tree_.entries[entry].row);
      const Floats x = found_.at[0] - place[0], y = found_.at[1] - place[1],
                   z = found_.at[2] - place[2];
      const Ints key = own_ == entry ? splat(INT32_MAX) : (Ints)(x * x + y * y + z * z) & -kSlots;
      wanted[count] = key;
      count += less(key, keys_[kNeighbours - 1] & -kSlots) != 0;
    }
    Ints keys[kNeighbours];
    std::copy_n(keys_, kNeighbours, keys);
    for (int i = 0; i < count; ++i) {
      const Ints key = wanted[i] | (used_ + i);
#pragma GCC unroll 32
      for (int rank = kNeighbours - 1; rank > 0; --rank)
        keys[rank] = min(keys[rank], max(keys[rank - 1], key));
      keys[0] = min(keys[0], key);
    }
    std::copy_n(keys, kNeighbours, keys_);
    used_ += count;
  }

  // Keeps only the slots that some list still names, in their order.
  void free_slots() {
    int moved_to[kSlots] = {};
    for (const Ints& key : keys_)
      for (int lane = 0; lane < kLanes; ++lane) moved_to[key[lane] & (kSlots - 1)] = 1;
    used_ = 0;
    for (int slot = 0; slot < kSlots; ++slot) {
      if (!moved_to[slot] && slot >= kLanes) continue;
      places_[used_] = places_[slot], rows_[used_] = rows_[slot];
      moved_to[slot] = used_++;
    }
    for (Ints& key : keys_)
      for (int lane = 0; lane < kLanes; ++lane)
        key[lane] = (key[lane] & -kSlots) | moved_to[key[lane] & (kSlots - 1)];
  }

  const KdTree& tree_;
  Point origin_;
  double scale_;
  Ints own_, keys_[kNeighbours];
  Float4 places_[kSlots];
  int rows_[kSlots], used_;
  Neighbourhoods found_;
};

}  // namespace

void for_each_neighbourhood(const Points& points,
                            const std::function<void(const Neighbourhoods&)>& visit) {
  const KdTree tree(points.size, kLeafSize, [&](int row) { return points[row]; });
  parallel_ranges(int(tree.leaves.size()), 128, [&](int begin, int end) {
    Search search(tree);
    std::vector<int> path = {0};
    for (int l = begin; l < end; ++l) {
      const Node& leaf = tree.nodes[tree.leaves[l]];
      while (tree.nodes[path.back()].end <= leaf.begin) path.pop_back();
      while (path.back() != tree.leaves[l]) {
        const int second = path.back() + tree.nodes[path.back()].second;
        path.push_back(tree.leaves[l] < second ? path.back() + 1 : second);
      }
      for (int first = leaf.begin; first < leaf.end; first += kLanes)
        visit(search.run(path, first, std::min(kLanes, leaf.end - first)));
    }
  });
}

}  // namespace gridproj
