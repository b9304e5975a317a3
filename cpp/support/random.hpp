#pragma once

#include <cstdint>

namespace gridproj {

// SplitMix64. The standard distributions differ between C++ libraries; this is the same everywhere.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  uint64_t next() {
    uint64_t z = state_ += 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
  }
  int below(int limit) { return int((next() >> 32) * uint64_t(limit) >> 32); }
  float signed_unit() { return float(int32_t(next())) * 0x1p-31f; }

  // A stream of its own for each task, so that results do not depend on which thread runs it.
  Random fork(uint64_t task) const { return Random(Random(state_ ^ Random(task).next()).next()); }

 private:
  uint64_t state_;
};

}  // namespace gridproj
