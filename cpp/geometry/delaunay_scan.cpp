// Bowyer-Watson with no adjacency. Lifted onto a paraboloid, each circumsphere is a hyperplane in
// four dimensions, so testing a site against it takes four multiply-adds. Those run in float32 with
// an error bound; the few tests that fall within the bound go to the exact predicate.
#include <algorithm>

#include "geometry/sites.hpp"

namespace gridproj {
namespace {

using namespace simd;
using Corners = uint32_t;  // a tetrahedron's four sites, a byte each, the newest lowest
static_assert(std::endian::native == std::endian::little);

Tetrahedron unpack(Corners c) {
  return {int(c & 255), int(c >> 8 & 255), int(c >> 16 & 255), int(c >> 24)};
}

// Coordinates and squared length, each scaled into [-1, 1]. That changes no determinant's sign.
Buffer<Float4> lift(const Sites& sites) {
  Point low = sites.points[1], high = low, middle, scale;
  for (int site = 2; site < sites.size(); ++site) {
    for (int axis = 0; axis < 3; ++axis) {
      low[axis] = std::min(low[axis], sites.points[site][axis]);
      high[axis] = std::max(high[axis], sites.points[site][axis]);
    }
  }
  double top = 0;
  for (int axis = 0; axis < 3; ++axis) {
    middle[axis] = (low[axis] + high[axis]) / 2;
    const double half = std::max(high[axis] - middle[axis], middle[axis] - low[axis]);
    scale[axis] = 1 / half;
    top += half * half;
  }
  Buffer<Float4> lifted(sites.size());
  lifted[Sites::kInfinite] = Float4{0, 0, 0, 1};  // a direction, not a position
  for (int site = 1; site < sites.size(); ++site) {
    const Point& p = sites.points[site];
    const double x = p[0] - middle[0], y = p[1] - middle[1], z = p[2] - middle[2];
    lifted[site] = Float4{float(x * scale[0]), float(y * scale[1]), float(z * scale[2]),
                          float((x * x + y * y + z * z) * (2 / top) - 1)};
  }
  return lifted;
}

class Scan {
 public:
  explicit Scan(const Sites& sites) : sites_(sites), lifted_(lift(sites)) {
    for (const Tetrahedron& t : Sites::kStart) {
      const auto [a, b, c, d] = t[0] == Sites::kInfinite ? Tetrahedron{t[1], t[0], t[3], t[2]} : t;
      corners_[count_] = a | b << 8 | c << 16 | d << 24;
      fit_planes(count_++, a);
    }
    for (int site = Sites::kFirstInserted; site < sites.size(); ++site) {
      const int destroyed = remove_conflicts(site);
      if (destroyed == 0) repeated_.push_back(site);
      reserve(4 * destroyed);
      const int first_new = count_;
      fill_cavity(destroyed, site);
      fit_planes(first_new, site);
      dead_ += destroyed;
      if (dead_ > 16 + count_ / 4) compact();
    }
    compact();
  }

  Graph graph() const;

 private:
  static constexpr float kDead = -1e30f;
  static constexpr int kOffset = 4;  // the row of planes_ after the normal's four

  void reserve(int extra) {
    if (count_ + extra + 2 * kLanes <= planes_.stride) return;
    const int capacity = padded(2 * (count_ + extra + kLanes));
    Matrix<float> planes(5, capacity);
    Buffer<Corners> corners(capacity);
    Matrix<Corners> cavity(4, capacity);
    for (int row = 0; row < 5; ++row) std::copy_n(planes_[row], count_ + kLanes, planes[row]);
    std::copy_n(corners_ + 0, count_ + kLanes, corners + 0);
    std::copy_n(cavity_[0], count_, cavity[0]);
    planes_ = std::move(planes), corners_ = std::move(corners), cavity_ = std::move(cavity);
  }

  // Moves the tetrahedra whose spheres hold the site to cavity_, and counts them.
  [[gnu::noinline]] int remove_conflicts(int site) {
    const Float4 q = lifted_[site];
    const float *x = planes_[0], *y = planes_[1], *z = planes_[2], *w = planes_[3];
    float* offset = planes_[kOffset];
    const auto depth_at = [&](int t) {
      return load(offset + t) + load(x + t) * q[0] + load(y + t) * q[1] + load(z + t) * q[2] +
             load(w + t) * q[3];
    };
    const Corners* corners = corners_;
    Corners* end = cavity_[0];
    Floats least_sure = splat(2.0f);
    for (int t = 0, count = count_; t < count; t += kLanes) {
      const Floats old = load(offset + t), depth = depth_at(t);
      least_sure = min(least_sure, abs(depth));
      end += append(end, load(corners + t), less(splat(1.0f), depth));
      store(offset + t, depth > 1 ? splat(kDead) : old);
    }
    if (less(least_sure, splat(1.01f))) [[unlikely]] {
      for (int t = 0; t < count_; t += kLanes) {
        for (Mask unsure = less(abs(depth_at(t)), splat(2.0f)); unsure; unsure &= unsure - 1) {
          const int at = t + std::countr_zero(unsure);
          if (sites_.conflict(unpack(corners[at]), site)) *end++ = corners[at], offset[at] = kDead;
        }
      }
    }
    return int(end - cavity_[0]);
  }

  // Joins the site to each face that just one destroyed tetrahedron has.
  [[gnu::noinline]] void fill_cavity(int destroyed, Corners site) {
    // The even permutations, which keep the orientation, that bring each corner to the lowest byte.
    Corners* const turns[] = {cavity_[0], cavity_[1], cavity_[2], cavity_[3]};
    for (int first = 0; first < destroyed; first += kLanes) {
      const Words own = load(turns[0] + first);
      const Words pairs_swapped = (own >> 8 & 0x00ff00ff) | (own << 8 & 0xff00ff00);
      store(turns[1] + first, pairs_swapped);
      store(turns[2] + first, own >> 16 | own << 16);
      store(turns[3] + first, pairs_swapped >> 16 | pairs_swapped << 16);
    }
    Corners* end = corners_ + count_;
    for (int first = 0; first < destroyed; first += kLanes) {
      const Words own = load(turns[0] + first);
      Words inner = {};  // marks the corner opposite each shared face
      for (int t = 0; t < destroyed; ++t) {
        const auto differs = [&](int turn) { return (Bytes)(own ^ turns[turn][t]); };
        const Bytes apart = min(min(differs(0), differs(1)), min(differs(2), differs(3)));
        const Words lacks = (Words)min(apart, Bytes{} + 1);
        inner = (lacks & (lacks - 1)) == 0 ? inner | lacks : inner;
      }
      const Mask valid = first_lanes(destroyed - first);
      for (int corner = 0; corner < 4; ++corner) {
        const Mask outer = less((Ints)(inner & (1u << 8 * corner)), splat(1));
        end += append(end, (load(turns[corner] + first) & ~255u) | site, outer & valid);
      }
    }
    count_ = int(end - corners_);
  }

  // Each plane is divided by its error bound, so that a value beyond +-1 has a sure sign.
  void fit_planes(int first, int site) {
    const Float4* lifted = lifted_;
    const Float4 p = lifted[site];
    store(corners_ + count_, Words{});
    for (int t = first; t < count_; t += kLanes) {
      const auto edge = [&](int corner) {
        const auto* site_of = reinterpret_cast<const uint8_t*>(corners_ + t) + corner;
        auto to = columns([&](int lane) { return lifted[site_of[4 * lane]]; });
        const auto finite = (load(corners_ + t) & (255u << 8 * corner)) != 0;
        for (int axis = 0; axis < 4; ++axis) to[axis] = finite ? to[axis] - p[axis] : to[axis];
        return to;
      };
      const auto a = edge(1), b = edge(2), c = edge(3);
      const auto minor = [&](int i, int j) { return a[i] * b[j] - a[j] * b[i]; };
      const Floats xy = minor(0, 1), xz = minor(0, 2), xw = minor(0, 3);
      const Floats yz = minor(1, 2), yw = minor(1, 3), zw = minor(2, 3);
      const Floats normal[] = {c[1] * zw - c[2] * yw + c[3] * yz, c[2] * xw - c[0] * zw - c[3] * xz,
                               c[0] * yw - c[1] * xw + c[3] * xy,
                               c[1] * xz - c[0] * yz - c[2] * xy};

      // By Hadamard's inequality, with edge lengths A, B, C and the tested site at most 4 away:
      // rounding the sites costs under 8 (AB + BC + CA) units of 2^-24, the arithmetic under 84
      // ABC.
      const auto square = [](const auto& v) {
        return v[0] * v[0] + v[1] * v[1] + v[2] * v[2] + v[3] * v[3] + 1e-10f;
      };
      const Floats aa = square(a), bb = square(b), cc = square(c), product = aa * bb * cc;
      const Floats error = 8.5f * (aa + bb + cc) + 90.0f * product * rsqrt(product) + 1e-4f;
      const Floats scale = 0x1p24f / error;
      Floats offset = {};
      for (int axis = 0; axis < 4; ++axis) {
        store(planes_[axis] + t, normal[axis] * scale);
        offset -= normal[axis] * scale * p[axis];
      }
      store(planes_[kOffset] + t, offset);
    }
    end_with_dead();
  }

  void end_with_dead() {
    for (int row = 0; row < 5; ++row)
      store(planes_[row] + count_, splat(row == kOffset ? kDead : 0.0f));
  }

  void compact() {
    int kept = 0;
    for (int t = 0; t < count_; t += kLanes) {
      const Mask alive = less(splat(kDead), load(planes_[kOffset] + t));
      for (int row = 0; row < 5; ++row) append(planes_[row] + kept, load(planes_[row] + t), alive);
      kept += append(corners_ + kept, load(corners_ + t), alive);
    }
    count_ = kept;
    dead_ = 0;
    end_with_dead();
  }

  static constexpr int kCapacity = 976;  // to begin with
  const Sites& sites_;
  Buffer<Float4> lifted_;
  Matrix<float> planes_{5, kCapacity};
  Buffer<Corners> corners_{kCapacity};
  Matrix<Corners> cavity_{4, kCapacity};  // the destroyed tetrahedra, turned four ways
  int count_ = 0, dead_ = 0;
  std::vector<int> repeated_;
};

Graph Scan::graph() const {
  using RowSet = uint64_t __attribute__((vector_size(kMaxScanSites / 8)));
  const int size = sites_.input_size;
  RowSet single[kMaxScanSites], linked[kMaxScanSites];  // by site
  int site_of[kMaxScanSites];
  for (int site = 0; site < sites_.size(); ++site) {
    const int row = sites_.rows[site];
    single[site] = linked[site] = RowSet{};
    single[site][row / 64] = uint64_t{row < size} << row % 64;
    site_of[row] = site;
  }
  for (int t = 0; t < count_; ++t) {
    const auto [a, b, c, d] = unpack(corners_[t]);
    const RowSet all = single[a] | single[b] | single[c] | single[d];
    linked[a] |= all, linked[b] |= all, linked[c] |= all, linked[d] |= all;
  }
  for (const int site : repeated_) {
    const auto points = sites_.points.begin();
    const auto twin = std::find(points + 1, points + site, points[site]) - points;
    linked[site] |= single[twin];
    linked[twin] |= single[site];
  }

  Graph graph(size, 2 * (count_ + sites_.size()));  // Euler: edges = tetrahedra + vertices
  int end = 0;
  for (int row = 0; row < size; ++row) {
    const RowSet others = linked[site_of[row]] & ~single[site_of[row]];
    for (int first = 0; first < size; first += kLanes) {
      const Mask mask = Mask(others[first / 64] >> first % 64) & first_lanes(kLanes);
      end += append(graph.targets + end, iota(first), mask);
    }
    graph.offsets[row + 1] = end;
  }
  return graph;
}

}  // namespace

Graph triangulate_by_scan(const Sites& sites) { return Scan(sites).graph(); }

}  // namespace gridproj
