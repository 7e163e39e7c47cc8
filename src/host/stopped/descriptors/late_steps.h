// What only the restarted process itself can put back, once hkc-restart's own descriptors are closed and its
// memory is gone. The steps are noted at the checkpoint, in memory that travels in the image with the code
// that they call, so they have no format to keep.
#pragma once

#include <cerrno>
#include <cstring>
#include <new>
#include <type_traits>

#include "src/sys/mapped_vector.h"

namespace hkc::host::files {

class LateSteps {
 public:
  // Maps all of its memory now, before the process's mappings are listed. Unused pages cost nothing.
  LateSteps() { steps_.reserve(kRoom); }

  // A step that needs all descriptors in place is taken after the others.
  enum class Turn : uint8_t { in_order, last };

  // `step` returns false, with errno set, on failure. It holds its data by value, and allocates nothing.
  template <class Step>
  void add(int fd, const char* doing, const Step& step, Turn turn = Turn::in_order) noexcept {
    static_assert(std::is_trivially_copyable_v<Step> && alignof(Step) <= alignof(Header));
    const auto run = [](const void* stored) -> bool { return (*static_cast<const Step*>(stored))(); };
    if (void* room = append({run, doing, fd, turn}, sizeof step)) new (room) Step(step);
  }

  // A copy of `text` that a step may point to.
  const char* keep(std::string_view text) noexcept {
    auto* room = static_cast<char*>(append({}, text.size() + 1));
    if (room == nullptr) return "";
    room[text.copy(room, text.size())] = '\0';
    return room;
  }

  // Whether every step found room.
  bool complete() const noexcept { return complete_; }

  struct Fault {
    const char* doing = nullptr;  // Null: none.
    int fd = -1;
    int os_error = 0;
  };

  // In the order added, up to the first that fails.
  Fault run() const noexcept {
    for (const Turn turn : {Turn::in_order, Turn::last}) {
      for (size_t at = 0; at < steps_.size();) {
        const auto* header = reinterpret_cast<const Header*>(steps_.bytes().data() + at);
        if (header->run != nullptr && header->turn == turn && !header->run(header + 1))
          return {header->doing, header->fd, errno};
        at += header->size;
      }
    }
    return {};
  }

 private:
  static constexpr size_t kRoom = 7 << 20;

  struct Header {
    bool (*run)(const void* step);
    const char* doing;
    int fd;
    Turn turn;
    uint16_t size;
  };

  // Returns the room after the header, or null.
  void* append(Header header, size_t size) noexcept {
    size = sizeof header + sys::round_up(size, alignof(Header));
    if (size > UINT16_MAX || steps_.size() + size > steps_.capacity()) {
      complete_ = false;
      return nullptr;
    }
    header.size = size;
    auto* stored = new (steps_.end()) Header(header);
    steps_.resize(steps_.size() + size);
    return stored + 1;
  }

  sys::MappedVector<char> steps_;
  bool complete_ = true;
};

}  // namespace hkc::host::files
