#include "src/host/stopped/descriptors/own_fd.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>

#include "src/sys/high_fd.h"

namespace hkc::host::files {
namespace {

constexpr size_t kSlots = 64;

// No lock guards the table, since its holder could be stopped. A ticket is never issued twice.
struct Slot {
  std::atomic<uint64_t> ticket{0};
  std::atomic<int> fd{-1};
  dev_t device = 0;
  ino_t inode = 0;

  // The app may close any descriptor, and get the number back for a file of its own.
  int live_fd() const {
    const int number = fd;
    struct stat status{};
    const bool same =
        number >= 0 && fstat(number, &status) == 0 && status.st_dev == device && status.st_ino == inode;
    return same ? number : -1;
  }

  void vacate() {
    fd = -1;
    ticket = 0;
  }
};

constinit std::array<Slot, kSlots> slots;
constinit std::atomic<uint64_t> issued{0};

}  // namespace

OwnFd OwnFd::try_adopt(Fd fd) {
  Fd high(sys::duplicate_high(fd.get()));
  if (!high) errno = -high.get();
  struct stat status{};
  if (!high || fstat(high.get(), &status) != 0) return {};
  const uint64_t serial = ++issued;
  for (size_t index = 0; index < kSlots; ++index) {
    Slot& slot = slots[index];
    const uint64_t ticket = serial * kSlots + index;
    if (uint64_t vacant = 0; !slot.ticket.compare_exchange_strong(vacant, ticket)) continue;
    // A slot whose descriptor the app closed must not claim the same number.
    for (Slot& other : slots) {
      int stale = high.get();
      other.fd.compare_exchange_strong(stale, -1);
    }
    slot.device = status.st_dev;
    slot.inode = status.st_ino;
    slot.fd = high.release();
    OwnFd own;
    own.ticket_ = ticket;
    return own;
  }
  errno = EMFILE;
  return {};
}

int OwnFd::get() const noexcept {
  const Slot& slot = slots[ticket_ % kSlots];
  return ticket_ != 0 && slot.ticket == ticket_ ? slot.live_fd() : -1;
}

void OwnFd::reset() noexcept {
  Slot& slot = slots[ticket_ % kSlots];
  if (ticket_ != 0 && slot.ticket == ticket_) {
    if (const int fd = slot.live_fd(); fd >= 0) close(fd);
    slot.vacate();
  }
  ticket_ = 0;
}

bool is_own_fd(int fd) noexcept {
  return std::ranges::any_of(slots, [fd](const Slot& slot) { return slot.fd == fd && slot.live_fd() == fd; });
}

void forget_closed_own_fds() noexcept {
  for (Slot& slot : slots) {
    if (int number = slot.fd; slot.live_fd() < 0) slot.fd.compare_exchange_strong(number, -1);
  }
}

void recognise_own_fds_anew() noexcept {
  for (Slot& slot : slots) {
    struct stat status{};
    if (fstat(slot.fd, &status) != 0) continue;
    slot.device = status.st_dev;
    slot.inode = status.st_ino;
  }
}

void forget_own_fds() noexcept {
  for (Slot& slot : slots) slot.vacate();
}

}  // namespace hkc::host::files
