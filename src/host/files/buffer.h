// Bytes in a mapping of their own: it grows without copying, and goes back to the kernel whole.
#pragma once

#include <cstddef>
#include <string_view>

namespace hkc::host::files {

class Buffer {
 public:
  Buffer() = default;
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer();

  // Room for `size` more bytes, which commit() then counts. Null if memory is short. May move the buffer.
  char* reserve(size_t size) noexcept;
  void commit(size_t size) noexcept { size_ += size; }
  bool append(std::string_view bytes) noexcept;
  // For a restarted process, which lacks the mapping.
  void forget() noexcept;

  std::string_view bytes() const noexcept { return {data_, size_}; }
  size_t size() const noexcept { return size_; }
  size_t room() const noexcept { return capacity_ - size_; }

 private:
  char* data_ = nullptr;
  size_t size_ = 0;
  size_t capacity_ = 0;
};

}  // namespace hkc::host::files
