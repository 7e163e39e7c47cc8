// The host mappings behind the device: address ranges that fault, and the bytes that the addresses stand for.
#pragma once

#include <cstddef>
#include <cstdint>

#include "softgpu/driver/core/device.h"

namespace softgpu::driver {

inline constexpr uint64_t kPageBytes = 4096;

constexpr uint64_t round_up(uint64_t value, uint64_t multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

// Anonymous memory. The constructor refuses if there is none.
class Pages {
 public:
  enum class Kind {
    kReserved,  // Addresses only.
    kOrdinary,
    kUnforked,  // Missing from a forked child.
    kShared,    // Shared with a forked child.
  };

  Pages() = default;
  // `hint` is where the caller would like them.
  Pages(Kind kind, uint64_t size, uint64_t alignment = kPageBytes, uint64_t hint = 0);
  Pages(Pages&& other) noexcept;
  Pages& operator=(Pages&& other) noexcept;
  ~Pages();

  std::byte* bytes() const { return bytes_; }
  uint64_t address() const { return reinterpret_cast<uint64_t>(bytes_); }
  uint64_t size() const { return size_; }

 private:
  std::byte* bytes_ = nullptr;
  uint64_t size_ = 0;
};

// Applies madvise's `advice` to the pages that lie wholly inside the range.
void advise_whole_pages(std::byte* start, uint64_t size, int advice);

// A piece of a device's memory, which counts against its capacity. bytes() changes at a checkpoint.
class Storage {
 public:
  Storage(Device& device, uint64_t size);
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  ~Storage();

  Device& device() const { return device_; }
  std::byte* bytes() const { return pages_.bytes(); }
  uint64_t size() const { return pages_.size(); }

  // Fills the start of a new allocation with junk, so that nobody can count on zeros.
  void poison(uint64_t offset, uint64_t size) const;

  // These move every Storage, at the speed of the link. The device must be idle.
  static void move_all_to_host();
  static void move_all_to_device();

 private:
  static void move_all(Pages::Kind kind);

  Device& device_;
  Pages pages_;
};

}  // namespace softgpu::driver
