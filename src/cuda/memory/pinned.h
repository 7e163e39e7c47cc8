// Host memory that kernels read and write.
#pragma once

#include <cstddef>
#include <cstdint>

namespace hkc::cuda {

// Mapped, pinned host memory, zero when new.
struct Pinned {
  std::byte* host = nullptr;
  uint64_t device = 0;  // Its address for kernels.
  uint64_t bytes = 0;

  Pinned part(uint64_t offset, uint64_t size) const { return {host + offset, device + offset, size}; }
};

}  // namespace hkc::cuda
