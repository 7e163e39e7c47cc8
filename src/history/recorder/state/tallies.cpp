#include "src/history/recorder/state/tallies.h"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cerrno>

#include "src/history/format/layout.h"
#include "src/history/format/size_limit.h"
#include "src/history/recorder/lookup/opening.h"
#include "src/sys/io.h"
#include "src/sys/proc.h"
#include "src/sys/time.h"

namespace hkc::history {
namespace {

size_t chunk_bytes(size_t index) { return sys::kPageSize << std::min<size_t>(index, 10); }

long map_anonymous(const Tally* at, size_t bytes) {
  return sys::call(SYS_mmap, at, bytes, PROT_READ | PROT_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS | (at != nullptr ? MAP_FIXED : 0), -1, 0);
}

}  // namespace

int Tallies::map_next_chunk(int folder, uint64_t epoch) {
  const size_t bytes = chunk_bytes(chunk_count_);
  Tally*& chunk = banks_[bank_][chunk_count_];
  const long zeros = map_anonymous(chunk, bytes);
  if (zeros < 0) return -zeros;
  chunk = reinterpret_cast<Tally*>(zeros);

  // The boot's id tells a restart whether the machine may have failed with the tallies unwritten.
  char buffer[36];
  id_ = sys::FixedText<64>("{}.{}", sys::read_proc("/proc/sys/kernel/random/boot_id", buffer),
                           unique_name().view());
  const InnerPath path = tally_path(epoch, id_.view());
  const OpenedAt file(folder, path.c_str(), O_RDWR | O_CREAT | O_EXCL);
  if (file.error() != 0) return file.error();
  // A store to a hole would raise SIGBUS if the disk were full.
  int error = without_size_signal(sys::write_at(file.get(), chunk, bytes, 0));
  if (error == 0) {
    error = -std::min(
        0L, sys::call(SYS_mmap, chunk, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file.get(), 0));
  }
  if (error != 0) {
    map_anonymous(chunk, bytes);
    sys::call(SYS_unlinkat, folder, path.c_str(), 0);
    return error;
  }
  ++chunk_count_;
  capacity_ = bytes / sizeof(Tally);
  used_ = 0;
  return 0;
}

Tallies::Issued Tallies::issue(Log& log) {
  if (used_ == capacity_) {
    const int folder = log.folder_fd();
    const auto map_chunk = [&] { return map_next_chunk(folder, log.epoch()); };
    if (chunk_count_ == kMostChunks || with_free_descriptors(map_chunk) != 0) return {&unrecorded_};
  }
  const size_t index = used_++;
  return {banks_[bank_][chunk_count_ - 1] + index, id_.view(), index};
}

void Tallies::retire() {
  if (chunk_count_ == 0) return;
  for (size_t index = 0; index < chunk_count_; ++index)
    map_anonymous(banks_[bank_][index], chunk_bytes(index));
  bank_ = 1 - bank_;
  chunk_count_ = capacity_ = used_ = 0;
}

void stamp(Tally& tally) {
  std::atomic_ref(tally.last_write_ns).store(sys::time_of_day(), std::memory_order_relaxed);
}

bool has_paused(Tally& tally) {
  timespec now = {};
  clock_gettime(CLOCK_REALTIME_COARSE, &now);
  return sys::to_nanoseconds(now) - std::atomic_ref(tally.last_write_ns).load(std::memory_order_relaxed) >
         kTickNs;
}

void add_to(uint64_t& counter, uint64_t amount) { std::atomic_ref(counter) += amount; }

bool extend_run(Tally& tally, uint64_t from, uint64_t to) {
  return std::atomic_ref(tally.appended_to).compare_exchange_strong(from, to);
}

}  // namespace hkc::history
