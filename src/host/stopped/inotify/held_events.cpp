#include "src/host/stopped/inotify/held_events.h"

#include <sys/inotify.h>
#include <sys/ioctl.h>

#include <array>
#include <climits>
#include <cstring>

#include "src/host/stopped/common/lasting_memory.h"
#include "src/host/stopped/process/brief_step.h"
#include "src/sys/text.h"

namespace hkc::host {
namespace {

constexpr unsigned long kSetNextWatch = _IOW('I', 0, int32_t);  // INOTIFY_IOC_SETNEXTWD
constexpr int kFirstMarker = 0x7fff0000;
// Always there, and watched by no program.
constexpr const char* kMarkersFile = "/proc/thread-self/comm";

// An inotify_event, less its name.
struct EventHead {
  int watch = 0;
  uint32_t mask = 0;
  uint32_t cookie = 0;
  uint32_t name_size = 0;
};

struct Hold {
  std::atomic<bool> is_used;
  int fd;
  size_t size;
  // The kernel's own queue overflows at 16,384 events.
  std::array<char, 1 << 20> bytes;

  std::string_view events() const { return {bytes.data(), size}; }
};
using Holds = std::array<Hold, 8>;
constinit LastingMemory<Holds> holds;

EventHead head_of(std::string_view event) {
  EventHead head;
  std::memcpy(&head, event.data(), sizeof head);
  return head;
}

// Empty if `events` do not start with a whole one.
std::string_view take_event(std::string_view& events) {
  if (events.size() < sizeof(EventHead) || head_of(events).name_size > events.size() - sizeof(EventHead))
    return {};
  const std::string_view event = events.substr(0, sizeof(EventHead) + head_of(events).name_size);
  events.remove_prefix(event.size());
  return event;
}

Hold* hold_behind(std::string_view event) {
  const EventHead head = head_of(event);
  if (head.mask != IN_IGNORED || head.watch < kFirstMarker) return nullptr;
  const auto index = static_cast<size_t>(head.watch - kFirstMarker);
  return index < holds.get()->size() && (*holds.get())[index].is_used ? &(*holds.get())[index] : nullptr;
}

int marker_of(const Hold& hold) { return kFirstMarker + static_cast<int>(&hold - holds.get()->data()); }

bool is_inotify_descriptor(int fd) {
  constexpr std::string_view kLink = "anon_inode:inotify";
  std::array<char, kLink.size() + 1> link;
  const long size = sys::call(SYS_readlink, sys::FixedText<48>("/proc/thread-self/fd/{}", fd).c_str(),
                              link.data(), link.size());
  return size > 0 && std::string_view(link.data(), size) == kLink;
}

size_t queued_bytes(int fd) {
  int size = 0;
  sys::call(SYS_ioctl, fd, FIONREAD, &size);
  return size;
}

Hold* claim_hold(int fd) {
  for (Hold& hold : *holds.get()) {
    if (hold.is_used.exchange(true)) continue;
    ++descriptors_with_held_events;
    hold.fd = fd;
    hold.size = 0;
    return &hold;
  }
  // The program has closed a descriptor without reading it.
  for (Hold& hold : *holds.get()) {
    if (is_inotify_descriptor(hold.fd)) continue;
    hold.fd = fd;
    hold.size = 0;
    return &hold;
  }
  return nullptr;
}

void release_hold(Hold& hold) {
  hold.is_used = false;
  --descriptors_with_held_events;
}

// What does not fit is reported as the kernel would.
void append_event(Hold& hold, std::string_view event) {
  static constexpr EventHead kOverflow{-1, IN_Q_OVERFLOW};
  if (hold.size + event.size() + sizeof kOverflow > hold.bytes.size())
    event = {reinterpret_cast<const char*>(&kOverflow), sizeof kOverflow};
  hold.size += event.copy(hold.bytes.data() + hold.size, hold.bytes.size() - hold.size);
}

// Leaves out the end of the watch `probe`, and replaces each marker by its events.
void append_events(Hold& hold, std::string_view events, int probe = 0) {
  for (std::string_view event; !(event = take_event(events)).empty();) {
    Hold* other = hold_behind(event);
    if (other == nullptr && head_of(event).watch != probe) append_event(hold, event);
    if (other == nullptr || other == &hold) continue;
    append_events(hold, other->events());
    release_hold(*other);
  }
}

long add_probe(int fd) { return sys::call(SYS_inotify_add_watch, fd, kMarkersFile, IN_DELETE_SELF); }

// Moves the kernel's queue to the end of `hold`. `probe` is a watch that was just added.
void drain_into(Hold& hold, int fd, int probe) {
  sys::call(SYS_inotify_rm_watch, fd, probe);
  std::array<char, 2 * (sizeof(EventHead) + NAME_MAX + 1)> piece;
  for (size_t left = queued_bytes(fd); left > 0 && queued_bytes(fd) > 0;) {
    const long size = sys::call(SYS_read, fd, piece.data(), piece.size());
    if (size <= 0) break;
    append_events(hold, {piece.data(), static_cast<size_t>(size)}, probe);
    left -= std::min<size_t>(left, size);
  }
}

// After drain_into(), with the same probe.
void mark_or_release(Hold& hold, int fd, int probe) {
  if (hold.size == 0) {
    release_hold(hold);
  } else {
    queue_marker(fd, marker_of(hold));
  }
  choose_next_watch(fd, probe);
}

size_t hand_out(Hold& hold, std::span<char> room) {
  std::string_view rest = hold.events();
  size_t size = 0;
  for (std::string_view event; !(event = take_event(rest)).empty() && size + event.size() <= room.size();)
    size += event.copy(&room[size], event.size());
  hold.size -= size;
  std::memmove(hold.bytes.data(), hold.bytes.data() + size, hold.size);
  return size;
}

}  // namespace

void make_room_for_events() { holds.make(); }

bool choose_next_watch(int fd, int number) { return sys::call(SYS_ioctl, fd, kSetNextWatch, number) == 0; }

long queue_marker(int fd, int marker) {
  if (!choose_next_watch(fd, marker)) return -ENOTTY;
  const long watch = add_probe(fd);
  return watch < 0 ? watch : sys::call(SYS_inotify_rm_watch, fd, watch);
}

std::optional<HeldEvents> hold_events(int fd) {
  // A kernel that can choose a watch's number finds this one invalid.
  if (holds.get() == nullptr || sys::call(SYS_ioctl, fd, kSetNextWatch, 0) != -EINVAL ||
      queued_bytes(fd) > sizeof Hold::bytes - 2 * sizeof(EventHead))
    return std::nullopt;
  Hold* hold = claim_hold(fd);
  if (hold == nullptr) return std::nullopt;
  const auto probe = static_cast<int>(add_probe(fd));
  if (probe < 0) return release_hold(*hold), std::nullopt;
  drain_into(*hold, fd, probe);
  const HeldEvents held{hold->size == 0 ? 0 : marker_of(*hold), hold->size, probe};
  mark_or_release(*hold, fd, probe);
  return held;
}

long exchange_marker(int fd, std::span<char> room, size_t size) {
  const std::string_view events(room.data(), size);
  Hold* hold = nullptr;
  std::string_view rest = size % sizeof(EventHead) == 0 ? events : "";
  for (std::string_view event; hold == nullptr && !(event = take_event(rest)).empty();)
    hold = hold_behind(event);
  if (hold == nullptr || !is_inotify_descriptor(fd)) return static_cast<long>(size);
  begin_brief_step();
  append_events(*hold, events);
  size = hand_out(*hold, room);
  if (hold->size == 0) {
    release_hold(*hold);
  } else {
    // The marker must be first in the queue again. If it is not alone, an event may have slipped in before.
    constexpr int kMostTries = 1000;
    for (int tries = 0; tries == 0 || (tries < kMostTries && queued_bytes(fd) > sizeof(EventHead)); ++tries) {
      const auto probe = static_cast<int>(add_probe(fd));
      drain_into(*hold, fd, probe);
      mark_or_release(*hold, fd, probe);
    }
  }
  end_brief_step();
  return size == 0 ? -EINVAL : static_cast<long>(size);
}

void count_held_events(int fd, int& size) {
  if (descriptors_with_held_events == 0 || size <= 0 || !is_inotify_descriptor(fd)) return;
  begin_brief_step();
  if (const std::optional<HeldEvents> held = hold_events(fd)) size = static_cast<int>(held->size);
  end_brief_step();
}

}  // namespace hkc::host
