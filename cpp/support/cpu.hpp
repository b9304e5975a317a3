#pragma once

#include <string>
#include <vector>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace gridproj {

// The builds that this processor and its system can run, slowest first.
inline std::vector<std::string> runnable_builds() {
  std::vector<std::string> builds = {"generic"};
#if defined(__x86_64__)
  const auto has = [](unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; };
  unsigned a, b, c, d, saved_registers;
  if (!__get_cpuid(1, &a, &b, &c, &d) || !has(c, bit_OSXSAVE | bit_FMA | bit_POPCNT)) return builds;
  __asm__ volatile("xgetbv" : "=a"(saved_registers), "=d"(d) : "c"(0));
  if (!__get_cpuid_count(7, 0, &a, &b, &c, &d)) return builds;
  if (!has(saved_registers, 0x06) || !has(b, bit_AVX2 | bit_BMI | bit_BMI2)) return builds;
  builds.push_back("avx2");
  if (has(saved_registers, 0xe6) &&
      has(b, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL))
    builds.push_back("avx512");
#endif
  return builds;
}

}  // namespace gridproj
