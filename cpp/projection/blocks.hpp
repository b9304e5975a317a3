// The geometry that PatchUNet reads off a projection. A block is a quarter of a patch.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

namespace gridproj {

inline constexpr int kPixelFeatures = 16, kBlockFeatures = 12, kBlockNeighbours = 8;
// Each attention head's penalty on squared distance.
inline constexpr std::array<float, 4> kLocality = {40, 10, 2, 0.01f};

// One shape in the unit sphere, with its pixels sorted into blocks.
struct BlockedShape {
  BlockedShape(const float* points, const int32_t* pixels, int size, int side, int patch);

  const float* points;
  const int32_t* pixels;
  int size;
  std::vector<int> block_of;  // each point's; the four of a patch are numbered in a row
  std::vector<int> sizes;     // of the blocks
};

// Where one shape's arrays go. A batch gives all its shapes the same number of blocks, T.
struct BlockArrays {
  int blocks, members_each, neighbours_each;
  int first_point, first_block;  // of this shape, in the batch
  float* down;                   // (N, kPixelFeatures), for the encoder
  float* up;                     // (N, kPixelFeatures), for the decoder
  int32_t* members;              // (T, members_each) points, filled up with the last
  float* centres;                // (T, 3)
  float* features;               // (T, kBlockFeatures)
  int32_t* neighbours;           // (T, neighbours_each) nearest blocks
  float* attention;              // (heads, T, T) bias
  float* shares;                 // (T,) of its patch's points, that each block has
  float* patch_attention;        // (heads, T / 4, T / 4) bias
  float* mix;                    // (N, T): how much each point takes from each block
};

// The factors bring each feature to about unit size.
void describe_blocks(const BlockedShape& shape, const BlockArrays& out);

}  // namespace gridproj
