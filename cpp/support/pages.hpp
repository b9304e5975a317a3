#pragma once

#include <cstddef>
#include <cstdint>

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace gridproj {

// Asks for large pages under a large, new array, as NumPy does for its own. In a virtual machine,
// the faults of small pages can take longer than the work that fills them.
inline void prefer_huge_pages([[maybe_unused]] const void* memory, [[maybe_unused]] size_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr size_t kHugePage = 1 << 21;
  const uintptr_t address = reinterpret_cast<uintptr_t>(memory), skip = -address % kHugePage;
  if (bytes >= 2 * kHugePage)
    madvise(reinterpret_cast<void*>(address + skip), bytes - skip, MADV_HUGEPAGE);
#endif
}

}  // namespace gridproj
