// Arrays that vector loops can run over with no tail case.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <utility>

#include "support/parallel.hpp"
#include "support/simd.hpp"

namespace gridproj {

// Aligned, uninitialised unless given a value, and with one spare vector after the last element.
template <class T>
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(size_t count) : memory_(new std::byte[count * sizeof(T) + 2 * kAlign]) {
    const size_t skip = -reinterpret_cast<uintptr_t>(memory_.get()) % kAlign;
    data_ = reinterpret_cast<T*>(memory_.get() + skip);
  }
  Buffer(size_t count, T value) : Buffer(count) {
    std::fill_n(data_, count + simd::kBytes / sizeof(T), value);
  }
  const T* data() const { return data_; }
  operator T*() { return data_; }
  operator const T*() const { return data_; }

 private:
  static constexpr size_t kAlign = 64;
  std::unique_ptr<std::byte[]> memory_;
  T* data_ = nullptr;
};

// Rows start on vector boundaries.
template <class T>
class Matrix {
 public:
  Matrix(int rows, int columns)
      : rows(rows),
        stride(simd::padded(columns, simd::kBytes / sizeof(T))),
        values_(size_t(rows) * stride) {}
  Matrix(int rows, int columns, T value) : Matrix(rows, columns) {
    for (int row = 0; row < rows; row += 1024) {
      if (row > 0) checkpoint();
      std::fill((*this)[row], (*this)[std::min(row + 1024, rows)], value);
    }
  }
  T* operator[](int row) { return values_ + size_t(row) * stride; }
  const T* operator[](int row) const { return values_ + size_t(row) * stride; }

  int rows;
  int stride;

 private:
  Buffer<T> values_;
};

// Coordinates, axis by axis. Values past `size` are zero.
template <int kAxes>
class Coordinates {
 public:
  explicit Coordinates(int size) : size(size), axes_(kAxes, size + simd::kLanes) {
    for (int axis = 0; axis < kAxes; ++axis)
      std::fill(axes_[axis] + size, axes_[axis] + axes_.stride, 0.0f);
  }
  float* operator[](int axis) { return axes_[axis]; }
  const float* operator[](int axis) const { return axes_[axis]; }

  int size;

 private:
  Matrix<float> axes_;
};

using Cloud = Coordinates<3>;
using Layout = Coordinates<2>;

inline Layout drop_z(const Cloud& cloud) {
  Layout layout(cloud.size);
  for (int axis = 0; axis < 2; ++axis) std::copy_n(cloud[axis], cloud.size, layout[axis]);
  return layout;
}

}  // namespace gridproj
