// Reads, checks and decompresses chunks on all allowed cores.
#pragma once

#include <algorithm>
#include <functional>
#include <span>
#include <vector>

#include "src/base/error.h"
#include "src/image/index.h"
#include "src/image/section.h"

namespace hkc::image {

struct LocatedChunk {
  const ChunkRecord* chunk;   // Says where the content goes.
  const Index* file;          // Holds the content: the chunk's own file, or a base.
  const ChunkRecord* stored;  // The content's record in that file.
};

// Copies the pages that the chunks have into `targets`, which are sorted by address. With no targets it only
// checks.
Status unpack(std::vector<LocatedChunk> wanted, std::span<const Target> targets,
              const std::function<void(uint64_t, uint64_t)>& progress, bool keep_cached = false);

// Calls `visit(target, memory, skipped, size)` for each part of the range that falls in one of `targets`,
// which are sorted by address. The part starts `skipped` bytes into the range.
template <class Visit>
void for_each_overlap(std::span<const Target> targets, uint64_t address, uint64_t size, Visit visit) {
  auto target =
      std::ranges::partition_point(targets, [&](const Target& t) { return t.address + t.size <= address; });
  for (; target != targets.end() && target->address < address + size; ++target) {
    const uint64_t start = std::max(address, target->address);
    const uint64_t end = std::min(address + size, target->address + target->size);
    visit(*target, static_cast<char*>(target->memory) + (start - target->address), start - address,
          end - start);
  }
}

// Calls `visit(offset, size)` for each run of pages that is in the chunk's content.
template <class Visit>
void for_each_run(const ChunkRecord& chunk, Visit visit) {
  for (uint64_t rest = chunk.pages; rest != 0;) {
    const uint32_t first = std::countr_zero(rest);
    const uint32_t end = first + std::countr_one(rest >> first);
    visit(first * kPage, std::min(end * kPage, chunk.size) - first * kPage);
    rest = end == 64 ? 0 : rest >> end << end;
  }
}

}  // namespace hkc::image
