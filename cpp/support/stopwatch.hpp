// Time by stage, for the benchmark that sets ours beside the paper's Table 4.
#pragma once

#include <chrono>

namespace gridproj {

struct StageSeconds {
  double kmeans = 0, delaunay = 0;
};

// Where this thread's stopwatches add up. They are off while it is null.
inline thread_local StageSeconds* stage_seconds = nullptr;

auto timed(double StageSeconds::* stage, auto work) {
  if (!stage_seconds) return work();
  const auto start = std::chrono::steady_clock::now();
  auto result = work();
  stage_seconds->*stage +=
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  return result;
}

}  // namespace gridproj
