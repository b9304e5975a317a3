#include "projection/blocks.hpp"

#include "bindings/bindings.hpp"

namespace gridproj {
namespace {

template <class T>
T* shape_of_batch(Array<T>& array, int number, int batch) {
  return array.mutable_data() + array.size() / batch * number;
}

py::dict describe_batch(const Array<float>& points, const Array<int32_t>& pixels, int side,
                        int patch) {
  const int batch = int(points.shape(0)), size = int(points.shape(1));
  std::vector<BlockedShape> shapes;
  int blocks = 0, members = 0;
  for (int b = 0; b < batch; ++b) {
    const BlockedShape& shape =
        shapes.emplace_back(points.data(b), pixels.data(b), size, side, patch);
    blocks = std::max(blocks, int(shape.sizes.size()));
    members = std::max(members, std::ranges::max(shape.sizes));
  }
  const int neighbours = std::min(kBlockNeighbours, blocks), heads = int(kLocality.size());
  Array<float> down({batch, size, kPixelFeatures}), up({batch, size, kPixelFeatures}),
      centres({batch, blocks, 3}), features({batch, blocks, kBlockFeatures}),
      attention({batch, heads, blocks, blocks}), shares({batch, blocks / 4, 4}),
      patch_attention({batch, heads, blocks / 4, blocks / 4}), mix({batch, size, blocks});
  Array<int32_t> member_rows({batch * blocks, members}), near({batch * blocks, neighbours});
  for (int b = 0; b < batch; ++b) {
    const auto own = [&](auto& array) { return shape_of_batch(array, b, batch); };
    const BlockArrays out{blocks,       members,
                          neighbours,   b * size,
                          b * blocks,   own(down),
                          own(up),      own(member_rows),
                          own(centres), own(features),
                          own(near),    own(attention),
                          own(shares),  own(patch_attention),
                          own(mix)};
    run(1, [&] { describe_blocks(shapes[b], out); });
  }
  return py::dict("down"_a = down, "up"_a = up, "members"_a = member_rows, "centres"_a = centres,
                  "features"_a = features, "neighbours"_a = near, "attention"_a = attention,
                  "shares"_a = shares, "patch_attention"_a = patch_attention, "mix"_a = mix);
}

}  // namespace

void bind_blocks(py::module_& module) {
  module.def("describe_blocks", describe_batch, "points"_a, "pixels"_a, "side"_a, "patch"_a);
}

}  // namespace gridproj
