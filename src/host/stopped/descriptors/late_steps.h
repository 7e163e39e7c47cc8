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

  // `step` returns false, with errno set, on failure. It holds its data by value, and allocates nothing.
  template <class Step>
  void add(int fd, const char* doing, const Step& step) noexcept {
    static_assert(std::is_trivially_copyable_v<Step> && alignof(Step) <= alignof(Header));
    constexpr size_t kSize = sizeof(Header) + ((sizeof(Step) + alignof(Header) - 1) & ~(alignof(Header) - 1));
    if (steps_.size() + kSize > steps_.capacity()) {
      complete_ = false;
      return;
    }
    const auto run = [](const void* stored) -> bool { return (*static_cast<const Step*>(stored))(); };
    auto* header = new (steps_.end()) Header{run, doing, fd, kSize};
    new (header + 1) Step(step);
    steps_.resize(steps_.size() + kSize);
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
    for (size_t at = 0; at < steps_.size();) {
      const auto* header = reinterpret_cast<const Header*>(steps_.bytes().data() + at);
      if (!header->run(header + 1)) return {header->doing, header->fd, errno};
      at += header->size;
    }
    return {};
  }

 private:
  static constexpr size_t kRoom = 7 << 20;

  struct Header {
    bool (*run)(const void* step);
    const char* doing;
    int fd;
    unsigned size;
  };

  sys::MappedVector<char> steps_;
  bool complete_ = true;
};

}  // namespace hkc::host::files
