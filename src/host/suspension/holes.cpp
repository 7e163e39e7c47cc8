#include "src/host/suspension/holes.h"

#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <mutex>
#include <thread>

#include "src/host/stopped/common/mappings.h"
#include "src/host/stopped/descriptors/own_fd.h"
#include "src/image/format.h"
#include "src/sys/fd_turns.h"
#include "src/sys/proc.h"
#include "src/sys/syscall.h"

namespace hkc::host {
namespace {

constexpr int kNoReplace = 0x100000;  // MAP_FIXED_NOREPLACE. Before Linux 4.17 it makes the address a hint.
constexpr size_t kLargestCopy = size_t{1} << 46;
constexpr size_t kRoomForMaps = 1 << 20;

// What the driver's threads share with the checkpoint thread.
struct Covers {
  std::atomic<pid_t> process{0};  // 0 while no Holes lives. A forked child keeps out.
  std::mutex mutex;               // For the rest.
  files::OwnFd file;
  RangeSet covered;
  RangeSet seen;  // All that the driver has mapped or unmapped through libc.

  void open_file() {
    const sys::BorrowedNumbers turn;
    Fd made(memfd_create(kCoverName, MFD_CLOEXEC));
    if (!made) fail(os_error("can't make a file to reserve the driver's addresses with"));
    file = files::OwnFd::adopt(std::move(made)).value();
  }

  // `placement` is MAP_FIXED or kNoReplace. With the address as the offset, the kernel joins neighbours.
  bool cover(uint64_t start, uint64_t end, int placement) {
    const long at =
        sys::call(SYS_mmap, start, end - start, PROT_NONE, MAP_PRIVATE | placement, file.get(), start);
    if (at >= 0 && static_cast<uint64_t>(at) != start) sys::call(SYS_munmap, at, end - start);
    if (static_cast<uint64_t>(at) != start) return false;
    covered.add(start, end);
    return true;
  }

  // Whether the range holds a cover and nothing else. If so, all of it is covered now.
  bool can_give(uint64_t start, uint64_t end) {
    if (start % sys::kPageSize != 0 || !covered.overlaps(start, end)) return false;
    RangeSet gaps;
    gaps.add(start, end);
    gaps.remove(covered);
    return std::ranges::all_of(gaps,
                               [&](const auto& gap) { return cover(gap.first, gap.second, kNoReplace); });
  }

  void note_mapped(const void* address, size_t size) {
    if (address == MAP_FAILED) return;
    const auto start = reinterpret_cast<uint64_t>(address);
    covered.remove(start, start + sys::round_up(size));
    seen.add(start, start + sys::round_up(size));
  }
};

// Never destroyed, since a call of the driver's may be on its way at any time.
Covers* the_covers = nullptr;

// Holds the mutex, unless the call is to pass untouched.
std::unique_lock<std::mutex> turn_at_covers() {
  if (the_covers == nullptr || the_covers->process != sys::own_pid()) return {};
  std::unique_lock turn(the_covers->mutex);
  if (the_covers->process == 0) turn.unlock();
  return turn;
}

int drivers_munmap(void* address, size_t size) noexcept {
  const auto start = reinterpret_cast<uint64_t>(address);
  const auto turn = turn_at_covers();
  if (!turn || !the_covers->cover(start, start + sys::round_up(size), MAP_FIXED))
    return munmap(address, size);
  the_covers->seen.add(start, start + sys::round_up(size));
  return 0;
}

// The driver copies device memory into fresh mappings. If each starts where a chunk of the image does, data
// that has not changed gives the same chunks next time, and a delta leaves it out.
void* map_at_start_of_chunk(size_t size, int protection, int flags) {
  constexpr uint64_t kChunk = image::kChunkBytes;
  size = sys::round_up(size);
  void* room = mmap(nullptr, size + kChunk, protection, flags, -1, 0);
  if (room == MAP_FAILED) return mmap(nullptr, size, protection, flags, -1, 0);
  char* start = static_cast<char*>(room);
  const uint64_t lead = -reinterpret_cast<uint64_t>(room) % kChunk;
  if (lead != 0) munmap(start, lead);
  munmap(start + lead + size, kChunk - lead);
  return start + lead;
}

void* drivers_mmap(void* address, size_t size, int protection, int flags, int fd, off_t offset) noexcept {
  const auto start = reinterpret_cast<uint64_t>(address);
  const auto turn = turn_at_covers();
  if (!turn) return mmap(address, size, protection, flags, fd, offset);
  const bool replaces = (flags & (MAP_FIXED | kNoReplace)) == MAP_FIXED;
  if (!replaces && the_covers->can_give(start, start + sys::round_up(size)))
    flags = (flags & ~kNoReplace) | MAP_FIXED;
  const bool may_be_a_copy = address == nullptr && size >= image::kChunkBytes && size < kLargestCopy &&
                             (flags & ~(MAP_NORESERVE | MAP_POPULATE)) == (MAP_PRIVATE | MAP_ANONYMOUS);
  void* mapped = may_be_a_copy ? map_at_start_of_chunk(size, protection, flags)
                               : mmap(address, size, protection, flags, fd, offset);
  the_covers->note_mapped(mapped, size);
  return mapped;
}

void* drivers_mremap(void* address, size_t old_size, size_t size, int flags, void* destination) noexcept {
  const auto start = reinterpret_cast<uint64_t>(address);
  const auto turn = turn_at_covers();
  void* moved = mremap(address, old_size, size, flags, destination);
  if (!turn || moved == MAP_FAILED) return moved;
  the_covers->note_mapped(moved, size);
  // It may move back. If somebody else is faster, cover_unseen() finds out.
  if ((flags & MREMAP_FIXED) != 0) the_covers->cover(start, start + sys::round_up(old_size), kNoReplace);
  return moved;
}

long drivers_syscall(long number, long a, long b, long c, long d, long e, long f) {
  void* address = reinterpret_cast<void*>(a);
  switch (number) {
    case SYS_munmap: return drivers_munmap(address, b);
    case SYS_mmap: return reinterpret_cast<long>(drivers_mmap(address, b, c, d, e, f));
    case SYS_mremap:
      return reinterpret_cast<long>(drivers_mremap(address, b, c, d, reinterpret_cast<void*>(e)));
    default: return syscall(number, a, b, c, d, e, f);
  }
}

}  // namespace

struct Holes::Layout {
  RangeSet all;
  RangeSet devices;
  RangeSet covers;
  RangeSet reserved;  // Anonymous, and PROT_NONE.
};

Holes::Holes(const void* inside)
    : redirected_(inside, {{"munmap", drivers_munmap},
                           {"mmap", drivers_mmap},
                           {"mmap64", drivers_mmap},
                           {"mremap", drivers_mremap},
                           {"syscall", drivers_syscall}}) {
  // A fork may have left its parent's mutex locked.
  if (the_covers == nullptr || the_covers->process != 0) the_covers = new Covers;
  maps_.reserve(kRoomForMaps);
  devices_ = read_layout().devices;
  the_covers->open_file();
  the_covers->process = sys::own_pid();
}

Holes::~Holes() {
  const std::scoped_lock turn(the_covers->mutex);
  // The driver may have replaced a cover unseen.
  if (const Result<Layout> now = attempt([&] { return read_layout(); })) the_covers->covered = now->covers;
  for (const auto& [start, end] : the_covers->covered) sys::call(SYS_munmap, start, end - start);
  the_covers->covered = the_covers->seen = {};
  the_covers->file.reset();
  the_covers->process = 0;
}

Holes::Layout Holes::read_layout() {
  if (const long result = sys::read_proc("/proc/thread-self/maps", maps_); result != 0)
    fail(with_os_error("can't read /proc/self/maps", -result));
  Layout layout;
  for (std::string_view text = maps_.bytes(); !text.empty();) {
    const Mapping mapping = take_mapping(text);
    layout.all.add(mapping.start, mapping.end());
    if (is_gpu_device(mapping.name)) layout.devices.add(mapping.start, mapping.end());
    if (mapping.is_cover()) layout.covers.add(mapping.start, mapping.end());
    if (mapping.name.empty() && mapping.protection == PROT_NONE)
      layout.reserved.add(mapping.start, mapping.end());
  }
  return layout;
}

Status Holes::cover_unseen(std::chrono::milliseconds patience) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  return attempt([&] {
    for (bool first_look = true;; first_look = false) {
      std::unique_lock turn(the_covers->mutex);
      const Layout now = read_layout();
      the_covers->covered = now.covers;
      RangeSet unseen = devices_;
      for (const RangeSet* known : {&std::as_const(the_covers->seen), &now.devices, &now.covers})
        unseen.remove(*known);
      // A driver that leaves placeholders leaves them everywhere. A lone one is a thread's stack or a heap.
      RangeSet without_placeholder = unseen;
      without_placeholder.remove(now.reserved);
      if (first_look ? without_placeholder.empty() : unseen.empty()) return;

      RangeSet vacant = unseen;
      vacant.remove(now.all);
      for (const auto& [start, end] : vacant) the_covers->cover(start, end, kNoReplace);
      unseen.remove(the_covers->covered);
      if (unseen.empty()) return;
      if (std::chrono::steady_clock::now() > deadline) {
        fail(
            error("the driver has unmapped {:#x} by a system call of its own, and would now overwrite the "
                  "memory that the program has got there",
                  unseen.begin()->first));
      }
      turn.unlock();
      std::this_thread::sleep_for(std::chrono::microseconds(100));
    }
  });
}

bool Holes::devices_are_mapped() {
  const Result<Layout> now = attempt([&] { return read_layout(); });
  RangeSet missing = devices_;
  if (now) missing.remove(now->devices);
  return missing.empty();
}

// The covers have come back as anonymous memory, which looks like any other reservation.
Status Holes::restarted() {
  return attempt([] {
    const std::scoped_lock turn(the_covers->mutex);
    the_covers->process = sys::own_pid();
    the_covers->open_file();
    for (const auto& [start, end] : RangeSet(the_covers->covered)) {
      if (!the_covers->cover(start, end, MAP_FIXED))
        fail(error("can't reserve the driver's address {:#x}", start));
    }
  });
}

}  // namespace hkc::host
