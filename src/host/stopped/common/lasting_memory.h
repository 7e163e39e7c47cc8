// Room for a large object that few programs need. It starts as zeros, and only what is touched costs memory.
#pragma once

#include <sys/mman.h>

#include <atomic>

#include "src/sys/syscall.h"

namespace hkc::host {

template <class T>
class LastingMemory {
 public:
  // Null until make() has succeeded.
  T* get() const { return object_; }

  // Safe in any thread and in a signal handler.
  T* make() {
    if (get() != nullptr) return get();
    const long start = sys::call(SYS_mmap, 0, sizeof(T), PROT_READ | PROT_WRITE,
                                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start < 0) return nullptr;
    sys::call(SYS_madvise, start, sizeof(T), MADV_NOHUGEPAGE);
    if (T* none = nullptr; !object_.compare_exchange_strong(none, reinterpret_cast<T*>(start)))
      sys::call(SYS_munmap, start, sizeof(T));
    return get();
  }

 private:
  std::atomic<T*> object_ = nullptr;
};

}  // namespace hkc::host
