#include "src/host/stopped/memory/skipped.h"

namespace hkc::host {
namespace {

constinit SkippedRange all_skipped[256] = {};

}  // namespace

void skip_contents(const void* begin, size_t size) {
  for (SkippedRange& range : all_skipped) {
    if (uintptr_t vacant = 0;
        range.start.compare_exchange_strong(vacant, reinterpret_cast<uintptr_t>(begin))) {
      range.size = size;
      return;
    }
  }
}

std::span<const SkippedRange> skipped_ranges() { return all_skipped; }

}  // namespace hkc::host
