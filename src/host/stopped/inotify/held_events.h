// The unread events of an inotify descriptor.
//
// The kernel can neither show events without taking them, nor put them back. So a checkpoint takes them, and
// holds them in the program's memory. In their place it queues one *marker*: the IN_IGNORED of a watch whose
// number says where they are held. The descriptor so stays readable for poll and epoll, and whichever read
// brings the marker gets the held events instead. A restart only has to queue the marker again.
//
// That needs a program that reads through libc. All here is safe in a signal handler, and leaves errno alone.
#pragma once

#include <atomic>
#include <optional>
#include <span>

namespace hkc::host {

// When the program adds a watch, since memory that a checkpoint maps is not in its image.
void make_room_for_events();

struct HeldEvents {
  int marker = 0;  // 0 if there are none.
  size_t size = 0;
  int next_watch = 0;  // The number that the kernel will give out next.
};

// Nothing if they can't be held. Then the descriptor is as it was.
std::optional<HeldEvents> hold_events(int fd);
// For a new descriptor, before it has watches. Returns 0, or minus an error number.
long queue_marker(int fd, int marker);
// The next watch gets that number, if it is free. False if this kernel can't do that.
bool choose_next_watch(int fd, int number);

inline constinit std::atomic<int> descriptors_with_held_events = 0;
long exchange_marker(int fd, std::span<char> room, size_t size);

// For the hooks: `size` bytes have just been read into `room`, from any descriptor. Returns the new size, or
// minus an error number.
inline long with_held_events(int fd, std::span<char> room, size_t size) {
  if (descriptors_with_held_events.load(std::memory_order_relaxed) == 0) return static_cast<long>(size);
  return exchange_marker(fd, room, size);
}
// The same for the answer to FIONREAD.
void count_held_events(int fd, int& size);

}  // namespace hkc::host
