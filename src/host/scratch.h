// A growing array that uses no malloc, for code that runs while threads are stopped.
#pragma once

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <span>
#include <string_view>
#include <type_traits>

#include "src/host/raw.h"

namespace hkc::host {

template <class T>
class Scratch {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  Scratch() = default;
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    if (data_) raw(SYS_munmap, data_, mapped_);
  }

  // True for good once memory has run out: something was dropped.
  bool failed() const { return failed_; }

  bool reserve(size_t count) {
    if (count * sizeof(T) <= mapped_) return true;
    const size_t bytes = round_up(std::max(count * sizeof(T), 2 * mapped_));
    const long at = data_
                        ? raw(SYS_mremap, data_, mapped_, bytes, MREMAP_MAYMOVE)
                        : raw(SYS_mmap, 0, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (at < 0) {
      failed_ = true;
      return false;
    }
    data_ = reinterpret_cast<T*>(at);
    mapped_ = bytes;
    return true;
  }

  void append(const T* values, size_t count) {
    if (count == 0 || !reserve(size_ + count)) return;
    std::memcpy(static_cast<void*>(data_ + size_), values, count * sizeof(T));
    size_ += count;
  }
  void push_back(const T& value) { append(&value, 1); }
  // Within what was reserved.
  void resize(size_t count) { size_ = count; }
  void clear() { size_ = 0; }

  size_t size() const { return size_; }
  size_t capacity() const { return mapped_ / sizeof(T); }
  size_t mapped_bytes() const { return mapped_; }
  bool empty() const { return size_ == 0; }
  T* data() const { return data_; }
  T* begin() const { return data_; }
  T* end() const { return data_ + size_; }
  T& back() const { return data_[size_ - 1]; }
  T& operator[](size_t index) const { return data_[index]; }
  std::string_view bytes() const { return {reinterpret_cast<const char*>(data_), size_ * sizeof(T)}; }

 private:
  T* data_ = nullptr;
  size_t size_ = 0;
  size_t mapped_ = 0;
  bool failed_ = false;
};

}  // namespace hkc::host
