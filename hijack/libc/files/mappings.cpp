// Shared mappings of files. Stores through them can't be seen, so all that one covers counts as changed from
// the moment at which it is writable.
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <climits>

#include "hijack/libc/hook.h"
#include "src/history/recorder/state/holds.h"
#include "src/host/stopped/common/mappings.h"
#include "src/sys/proc.h"
#include "src/sys/signals.h"
#include "src/sys/text.h"

namespace hkc::hijack {
namespace {

using history::Change;

// Where a shared mapping of a file may lie. Compilers and allocators call mprotect() and mremap() all the
// time, and must not have to read /proc for it. Addresses share bits, and no bit is ever cleared.
class SharedFileFilter {
 public:
  void add(uint64_t start, uint64_t size) {
    any_bit(start, size, [](std::atomic<uint64_t>& word, uint64_t bit) { return word |= bit, false; });
  }
  bool may_overlap(uint64_t start, uint64_t size) {
    return any_bit(start, size, [](std::atomic<uint64_t>& word, uint64_t bit) { return (word & bit) != 0; });
  }

 private:
  static constexpr uint64_t kGrain = 64 << 10;
  static constexpr uint64_t kBits = 1 << 18;

  template <class Test>
  bool any_bit(uint64_t start, uint64_t size, const Test& test) {
    const uint64_t first = start / kGrain;
    for (uint64_t grain = first; grain <= first + std::min(size / kGrain + 1, kBits); ++grain) {
      if (test(words_[grain % kBits / 64], uint64_t{1} << grain % 64)) return true;
    }
    return false;
  }

  std::array<std::atomic<uint64_t>, kBits / 64> words_{};
};

constinit SharedFileFilter shared_files;

long maps(Call& call) {
  const int flags = call.get<int>('o');
  if ((flags & MAP_SHARED) == 0 || (flags & MAP_ANONYMOUS) != 0) return call();
  const Change change{.kind = Change::Kind::map,
                      .fd = call.fd(),
                      .offset = call.get<int64_t>('@'),
                      .length = call.get<size_t>('n')};
  const long start = (call.argument<int>(2) & PROT_WRITE) != 0 ? call.recorded(change, call) : call();
  if (start != -1) shared_files.add(start, change.length);
  return start;
}

// Records the parts of shared files that lie in a range of addresses, and `growth` more bytes of them.
[[gnu::noinline]] void record_range(uint64_t start, uint64_t end, uint64_t growth) {
  sys::MappedVector<char> text;
  if (sys::read_proc("/proc/thread-self/maps", text) != 0)
    return history::note_lost(nullptr, "hkc could not tell which file a mapping belongs to");
  for (std::string_view rest = text.bytes(); !rest.empty();) {
    const host::Mapping mapping = host::take_mapping(rest);
    if (!mapping.shared || mapping.end() <= start || mapping.start >= end || !mapping.name.starts_with('/'))
      continue;
    if (mapping.deleted() || (growth != 0 && (mapping.protection & PROT_WRITE) == 0)) continue;
    const uint64_t from = std::max(start, mapping.start);
    const sys::FixedText<PATH_MAX> path("{}", mapping.name);
    const Change change{.kind = Change::Kind::map,
                        .at = {AT_FDCWD, path.c_str()},
                        .offset = static_cast<int64_t>(mapping.offset + from - mapping.start),
                        .length = std::min(end, mapping.end()) - from + growth,
                        .address = growth == 0 ? from : 0};
    Call::record(change, [] { return 0; });
  }
}

// A checkpoint that came between the record and the call would begin an epoch that knows nothing of either.
long record_and_call(const Call& call, uint64_t size, uint64_t growth) {
  const auto start = call.get<uint64_t>('b');
  const sys::SignalSet mask = sys::set_signal_mask(sys::kAllSignals);
  if (history::is_recording()) record_range(start, start + sys::round_up(size), growth);
  const long result = call();
  sys::set_signal_mask(mask);
  return result;
}

bool may_concern_file(const Call& call) {
  return call.is_apps() && shared_files.may_overlap(call.get<uint64_t>('b'), call.get<size_t>('n'));
}

long protects(Call& call) {
  if ((call.get<int>('o') & PROT_WRITE) == 0 || !may_concern_file(call)) return call();
  return record_and_call(call, call.get<size_t>('n'), 0);
}

long remaps(Call& call) {
  if (!may_concern_file(call)) return call();
  // With an old size of 0, it makes a second mapping of the same pages.
  const size_t old_size = std::max<size_t>(call.get<size_t>('n'), 1);
  history::holds::note_remapping(call.get<uint64_t>('b'), old_size);
  const auto new_size = call.argument<size_t>(2);
  const long start = new_size > old_size ? record_and_call(call, old_size, new_size - old_size) : call();
  if (start != -1) shared_files.add(start, new_size);
  return start;
}

long unmaps(Call& call) {
  if (history::is_recording() && call.is_apps())
    history::holds::note_unmapping(call.get<uint64_t>('b'), call.get<size_t>('n'));
  return call();
}

}  // namespace

HKC_WRAPPER(munmap, "bn", unmaps)
HKC_WRAPPER(mmap, "-n-of@", maps)
HKC_WRAPPER(mprotect, "bno", protects)
HKC_WRAPPER(pkey_mprotect, "bno", protects)
HKC_WRAPPER(mremap, "bn", remaps)

HKC_ALIAS(mmap64, mmap)

}  // namespace hkc::hijack
