// Equation 1: the sum over pairs of (|x_i - x_j| / s_ij - 1)^2 / 2, lowered by majorization.
#pragma once

#include "support/arrays.hpp"

namespace gridproj {

class Stress {
 public:
  // Takes the symmetric distances s_ij. Those below `shortest` count as that, and infinite ones as
  // `longest`.
  Stress(Matrix<float> distances, float shortest, float longest);

  // Moves every node once. The stress never rises.
  void sweep(Layout& layout) const;

  float of(const Layout& layout) const;

 private:
  Matrix<float> inverse_;  // 1 / s_ij; zero on the diagonal and past the last node
  Buffer<float> steps_;
};

}  // namespace gridproj
