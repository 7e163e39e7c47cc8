#include "src/host/files/buffer.h"

#include <sys/mman.h>

#include <algorithm>

namespace hkc::host::files {

Buffer::~Buffer() {
  if (data_ != nullptr) munmap(data_, capacity_);
}

char* Buffer::reserve(size_t size) noexcept {
  constexpr size_t kStep = 1 << 20;
  if (data_ == nullptr || size > room()) {
    const size_t capacity = ((size_ + size) / kStep + 1) * kStep;
    void* grown = data_ != nullptr
                      ? mremap(data_, capacity_, capacity, MREMAP_MAYMOVE)
                      : mmap(nullptr, capacity, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (grown == MAP_FAILED) return nullptr;
    data_ = static_cast<char*>(grown);
    capacity_ = capacity;
  }
  return data_ + size_;
}

bool Buffer::append(std::string_view bytes) noexcept {
  char* end = reserve(bytes.size());
  if (end == nullptr) return false;
  std::ranges::copy(bytes, end);
  commit(bytes.size());
  return true;
}

void Buffer::forget() noexcept {
  data_ = nullptr;
  size_ = capacity_ = 0;
}

}  // namespace hkc::host::files
