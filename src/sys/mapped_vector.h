// A vector of plain records in a mapping of its own. It needs no malloc, grows without copying, starts on a
// page, and goes back to the kernel whole.
#pragma once

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <span>
#include <string_view>
#include <type_traits>

#include "src/sys/syscall.h"

namespace hkc::sys {

// The functions that return bool return false if the kernel has no memory to give. Growth may move the data.
template <class T>
class MappedVector {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  MappedVector() = default;
  MappedVector(const MappedVector&) = delete;
  MappedVector& operator=(const MappedVector&) = delete;
  ~MappedVector() {
    if (data_ != nullptr) call(SYS_munmap, data_, mapped_);
  }

  bool reserve(size_t count) {
    if (count <= capacity()) return true;
    const size_t bytes = round_up(count * sizeof(T));
    const long at = data_ != nullptr ? call(SYS_mremap, data_, mapped_, bytes, MREMAP_MAYMOVE)
                                     : call(SYS_mmap, 0, bytes, PROT_READ | PROT_WRITE,
                                            MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (at < 0) {
      failed_ = true;
      return false;
    }
    data_ = reinterpret_cast<T*>(at);
    mapped_ = bytes;
    return true;
  }

  // It writes nothing: new items hold what was last stored there, which at first is zeros.
  bool resize(size_t count) {
    if (!reserve(count)) return false;
    size_ = count;
    return true;
  }

  bool append(std::span<const T> items) {
    if (items.empty()) return true;
    const size_t count = size_ + items.size();
    if (count > capacity() && !reserve(std::max(count, capacity() + capacity() / 4))) return false;
    std::memcpy(static_cast<void*>(end()), items.data(), items.size_bytes());
    size_ = count;
    return true;
  }
  bool push_back(const T& item) { return append({&item, 1}); }
  void erase_from(const T* first) { size_ = first - data_; }
  void clear() { size_ = 0; }

  // Whether memory has ever run out, for a caller that checks once, after many additions.
  bool failed() const { return failed_; }

  // For a restarted process whose image left the mapping out: empties the vector, and unmaps nothing.
  void forget() {
    data_ = nullptr;
    size_ = mapped_ = 0;
  }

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

}  // namespace hkc::sys
