#include "src/history/recorder/state/holds.h"

#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <span>

#include "src/sys/syscall.h"
#include "src/sys/time.h"

namespace hkc::history::holds {
namespace {

// What keeps a hold: a range of addresses, or a descriptor. With neither, it lasts as long as the process.
struct Keeper {
  std::atomic<Hold*> hold{nullptr};
  std::atomic<uint64_t> start{0};
  std::atomic<uint64_t> end{0};
  std::atomic<int> fd_plus_one{0};
  std::atomic<bool> survives_exec{false};
  std::atomic<int64_t> modified_ns{0};

  Hold* vacate() {
    end = fd_plus_one = 0;
    survives_exec = false;
    return hold.exchange(nullptr);
  }
};

constinit std::array<Keeper, 1024> keepers;
constinit std::atomic<size_t> used_keepers{0};
constinit std::atomic<int64_t> lease_ns{0};

std::span<Keeper> all() { return std::span(keepers).first(used_keepers.load(std::memory_order_relaxed)); }

void let_escape(Hold* hold) {
  if (hold != nullptr) std::atomic_ref(hold->has_escaped) = 1;
}

Keeper* claim(Hold& hold) {
  for (size_t index = 0; index < keepers.size(); ++index) {
    Hold* none = nullptr;
    if (keepers[index].hold != nullptr || !keepers[index].hold.compare_exchange_strong(none, &hold)) continue;
    for (size_t used = used_keepers; used <= index && !used_keepers.compare_exchange_weak(used, index + 1);) {
    }
    std::atomic_ref(hold.lease_ns) = lease_ns.load();
    return &keepers[index];
  }
  let_escape(&hold);
  return nullptr;
}

void end(Keeper& keeper) {
  if (Hold* hold = keeper.vacate()) release(*hold);
}

bool has_changed(int fd, int64_t modified_ns) {
  struct stat status = {};
  return modified_ns != 0 &&
         (sys::call(SYS_fstat, fd, &status) != 0 || sys::to_nanoseconds(status.st_mtim) != modified_ns);
}

}  // namespace

void take(Hold& hold) {
  std::atomic_ref(hold.lease_ns) = lease_ns.load();
  ++std::atomic_ref(hold.keepers);
}

void release(Hold& hold) {
  std::atomic_ref(hold.released_ns) = sys::time_of_day();
  --std::atomic_ref(hold.keepers);
}

void keep_for_mapping(Hold& hold, uint64_t start, uint64_t size) {
  if (Keeper* keeper = claim(hold); keeper != nullptr && start != 0) {
    keeper->start = start;
    keeper->end = start + sys::round_up(size);
  }
}

void keep_for_descriptor(Hold& hold, int fd, bool survives_exec, int64_t modified_ns) {
  if (Keeper* keeper = claim(hold)) {
    keeper->modified_ns = modified_ns;
    keeper->survives_exec = survives_exec;
    keeper->fd_plus_one = fd + 1;
  }
}

void note_unmapping(uint64_t start, uint64_t size) {
  for (Keeper& keeper : all()) {
    if (const uint64_t last = keeper.end;
        last != 0 && keeper.start >= start && last <= start + sys::round_up(size))
      end(keeper);
  }
}

void note_remapping(uint64_t start, uint64_t size) {
  for (Keeper& keeper : all()) {
    if (keeper.end > start && keeper.start < start + size) keeper.end = 0;
  }
}

void note_closing(int fd) {
  for (Keeper& keeper : all()) {
    if (fd < 0 || keeper.fd_plus_one != fd + 1) continue;
    if (has_changed(fd, keeper.modified_ns)) let_escape(keeper.hold);
    end(keeper);
  }
}

void note_duplicating(int fd) {
  for (Keeper& keeper : all()) {
    if (fd < 0 || keeper.fd_plus_one != fd + 1) continue;
    keeper.survives_exec = true;
    keeper.fd_plus_one = 0;
  }
}

void note_setting_time(const Hold& hold) {
  for (Keeper& keeper : all()) {
    if (keeper.hold == &hold) keeper.modified_ns = 0;
  }
}

void share_with_child() {
  for (const Keeper& keeper : all()) {
    if (keeper.survives_exec) let_escape(keeper.hold);
  }
}

void share_after_fork() {
  for (const Keeper& keeper : all()) let_escape(keeper.hold);
  lease_ns = 0;
}

void let_go() {
  for (Keeper& keeper : all()) let_escape(keeper.vacate());
}

void forget() {
  for (Keeper& keeper : all()) keeper.vacate();
}

bool are_kept() {
  return std::ranges::any_of(all(), [](const Keeper& keeper) { return keeper.hold != nullptr; });
}

bool is_kept_by(int fd) {
  return std::ranges::any_of(all(), [fd](const Keeper& keeper) { return keeper.fd_plus_one - 1 == fd; });
}

void lease_until(int64_t time_ns) {
  lease_ns = time_ns;
  for (const Keeper& keeper : all()) {
    if (Hold* hold = keeper.hold) std::atomic_ref(hold->lease_ns) = time_ns;
  }
}

}  // namespace hkc::history::holds
