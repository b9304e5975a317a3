// Boxes halved across their longest side. It works in doubles and has no keys, so no extent is too
// large for it, and equal points always stay together.
#pragma once

#include <functional>
#include <vector>

#include "geometry/predicates.hpp"
#include "support/arrays.hpp"

namespace gridproj {

struct KdTree {
  struct Entry {
    Point at;
    int64_t row;
  };
  struct Node {
    Point low, high;
    int begin, end;  // among the entries
    int second;      // how far ahead its second child is, the first being next; 0 in a leaf

    double extent() const {  // halved, so that it is finite
      return std::max(
          {high[0] / 2 - low[0] / 2, high[1] / 2 - low[1] / 2, high[2] / 2 - low[2] / 2});
    }
  };

  // A leaf has at most `leaf_size` entries, unless they are all one point.
  KdTree(int size, int leaf_size, auto point_of) : entries(size) {
    parallel_ranges(size, 16384, [&](int begin, int end) {
      for (int i = begin; i < end; ++i) entries[i] = {point_of(i), i};
    });
    build(size, leaf_size);
  }

  Buffer<Entry> entries;
  std::vector<Node> nodes;
  std::vector<int> leaves;  // in the order of their entries

 private:
  void build(int size, int leaf_size);
};

}  // namespace gridproj
