#include "src/history/recorder/state/descriptors.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>

#include "src/sys/syscall.h"

namespace hkc::history::descriptors {
namespace {

// Higher numbers take the slow path every time.
constexpr unsigned kCachedNumbers = 16384;

struct Entry {
  // A reader that sees `version` change has read a mixture, and tries no further.
  std::atomic<uint32_t> version{0};
  std::atomic<uint32_t> generation{0};   // 0: unknown.
  std::atomic<uint32_t> past_end_at{0};  // `doubts` when the offset was seen to be past the old end.
  std::atomic<uint32_t> opened_at{0};    // `children` when the program opened it.
  Facts facts;
};

constinit std::array<Entry, kCachedNumbers> entries;
constinit std::atomic<unsigned> used_entries{0};
constinit std::atomic<uint32_t> doubts{1};
constinit std::atomic<uint32_t> children{1};
constinit std::atomic<uint32_t> children_when_none_ran{1};

bool is_cached(int fd) { return static_cast<unsigned>(fd) < kCachedNumbers; }

void note_used(unsigned fd) {
  for (unsigned used = used_entries; used <= fd && !used_entries.compare_exchange_weak(used, fd + 1);) {
  }
}

}  // namespace

bool load(int fd, uint32_t generation, Facts& facts) {
  if (!is_cached(fd)) return false;
  const Entry& entry = entries[fd];
  const uint32_t version = entry.version;
  if (entry.generation != generation) return false;
  facts = entry.facts;
  std::atomic_thread_fence(std::memory_order_acquire);
  return entry.version == version;
}

void store(int fd, uint32_t generation, const Facts& facts) {
  if (!is_cached(fd)) return;
  Entry& entry = entries[fd];
  note_used(fd);
  entry.generation = 0;
  ++entry.version;
  entry.facts = facts;
  entry.past_end_at = 0;
  entry.generation = generation;
}

void forget(unsigned first, unsigned last) {
  for (unsigned fd = first; fd <= last && fd < used_entries; ++fd) {
    Entry& entry = entries[fd];
    if (entry.generation != 0) entry.generation = 0;
    if (entry.opened_at != 0) entry.opened_at = 0;
  }
}

bool is_past_old_end(int fd, const Facts& facts) {
  return facts.old_end == 0 || entries[fd].past_end_at == doubts;
}

bool may_write_at_offset(int fd, const Facts& facts, uint64_t length) {
  Entry& entry = entries[fd];
  const uint32_t doubts_before = doubts;
  const long offset = sys::call(SYS_lseek, fd, 0, SEEK_CUR);
  if (offset < 0) return false;
  const bool is_unshared = !may_have_children() || children == entry.opened_at;
  if (static_cast<uint64_t>(offset) >= facts.old_end && is_unshared) entry.past_end_at = doubts_before;
  return facts.may_write(offset, length);
}

void note_seek() {
  if (++doubts == 0) ++doubts;
}

void note_child() {
  ++children;
  note_seek();
}

void note_no_children() { children_when_none_ran = children.load(); }

bool may_have_children() { return children != children_when_none_ran; }

bool has_had_children() { return children != 1; }

void note_opened(int fd) {
  if (!is_cached(fd)) return;
  note_used(fd);
  entries[fd].generation = 0;
  entries[fd].opened_at = children.load();
}

}  // namespace hkc::history::descriptors
