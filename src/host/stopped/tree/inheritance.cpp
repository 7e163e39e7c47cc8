#include "src/host/stopped/tree/inheritance.h"

#include <atomic>
#include <cstring>

#include "src/image/stopped/parallel.h"
#include "src/sys/io.h"

namespace hkc::host::tree {
namespace {

constexpr uint64_t kPagesInStretch = 64;
constexpr uint64_t kStretchBytes = kPagesInStretch * sys::kPageSize;
// What a record's list may hold.
constexpr size_t kMostRanges = 1 << 20;

// Pages that both have.
struct Stretch {
  PageRange range;
  uint64_t same = 0;  // A bit for each.
};

std::vector<Stretch> common_stretches(std::span<const PagePiece> child, std::span<const PagePiece> parent) {
  std::vector<Stretch> stretches;
  while (!child.empty() && !parent.empty()) {
    const uint64_t childs_end = child[0].address + child[0].size;
    const uint64_t parents_end = parent[0].address + parent[0].size;
    const uint64_t end = child[0].is_private && parent[0].is_private ? std::min(childs_end, parents_end) : 0;
    for (uint64_t at = std::max(child[0].address, parent[0].address); at < end; at += kStretchBytes)
      stretches.push_back({{at, std::min(kStretchBytes, end - at)}});
    std::span<const PagePiece>& done = childs_end < parents_end ? child : parent;
    done = done.subspan(1);
  }
  return stretches;
}

void compare_stretches(std::span<Stretch> stretches, int child, int parent) {
  const unsigned workers = image::workers_for(stretches.size() * kStretchBytes);
  sys::MappedVector<char> buffers;
  if (!buffers.resize(2 * kStretchBytes * workers)) return;
  std::atomic<size_t> next{0};
  image::run_workers(workers, [&](unsigned worker) {
    char* const childs = &buffers[2 * kStretchBytes * worker];
    char* const parents = childs + kStretchBytes;
    for (size_t index = 0; (index = next++) < stretches.size();) {
      auto& [range, same] = stretches[index];
      if (sys::read_at(child, childs, range.size, range.start) != 0 ||
          sys::read_at(parent, parents, range.size, range.start) != 0)
        continue;
      for (uint64_t at = 0; at < range.size; at += sys::kPageSize) {
        if (std::memcmp(childs + at, parents + at, sys::kPageSize) == 0)
          same |= uint64_t{1} << (at / sys::kPageSize);
      }
    }
  });
}

std::vector<PageRange> same_ranges(std::span<const Stretch> stretches) {
  std::vector<PageRange> ranges;
  for (const auto& [range, same] : stretches) {
    for (uint64_t page = 0; page < kPagesInStretch; ++page) {
      const uint64_t address = range.start + page * sys::kPageSize;
      if (((same >> page) & 1U) == 0) continue;
      if (!ranges.empty() && ranges.back().start + ranges.back().size == address) {
        ranges.back().size += sys::kPageSize;
      } else if (ranges.size() < kMostRanges) {
        ranges.push_back({address, sys::kPageSize});
      }
    }
  }
  return ranges;
}

std::vector<PagePiece> pieces_without(std::span<const PagePiece> pieces, std::span<const PageRange> ranges) {
  std::vector<PagePiece> rest;
  for (PagePiece piece : pieces) {
    const auto drop_until = [&](uint64_t address) {
      const uint64_t bytes = std::clamp(address, piece.address, piece.address + piece.size) - piece.address;
      piece.address += bytes;
      piece.source += bytes;
      piece.size -= bytes;
    };
    while (piece.size != 0 && !ranges.empty() && ranges[0].start < piece.address + piece.size) {
      if (ranges[0].start > piece.address) rest.emplace_back(piece).size = ranges[0].start - piece.address;
      const uint64_t end = ranges[0].start + ranges[0].size;
      drop_until(end);
      if (end <= piece.address) ranges = ranges.subspan(1);
    }
    if (piece.size != 0) rest.push_back(piece);
  }
  return rest;
}

}  // namespace

Inheritance find_inheritance(const HeldMemory& child, const HeldMemory& parent) {
  std::vector<Stretch> stretches = common_stretches(child.pieces, parent.pieces);
  std::erase_if(stretches, [&](const Stretch& each) {
    return child.stack.meets(each.range) || parent.stack.meets(each.range);
  });
  compare_stretches(stretches, child.fd, parent.fd);
  Inheritance found{.inherited = same_ranges(stretches)};
  found.own = pieces_without(child.pieces, found.inherited);
  return found;
}

}  // namespace hkc::host::tree
