#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>

namespace hkc::host {

// The contents of these whole pages, which stay mapped for good, are left out of images: they come back as
// zeros. Past 256 such ranges, they are saved.
void skip_contents(const void* begin, size_t size);

// No lock guards these, since its holder could be stopped. Unused ones are empty.
struct SkippedRange {
  std::atomic<uintptr_t> start;
  std::atomic<size_t> size;
};
std::span<const SkippedRange> skipped_ranges();

}  // namespace hkc::host
