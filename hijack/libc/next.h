// The function that a hook stands in for.
#pragma once

#include <dlfcn.h>

#include <atomic>
#include <cerrno>

#include "hijack/export.h"

namespace hkc::hijack {

// From a system call's own result to -1 and errno.
inline long from_raw(long result) {
  if (result >= 0 || result < -4095) return result;
  errno = -result;
  return -1;
}

template <class Function>
class Next {
 public:
  explicit constexpr Next(const char* name, const char* version = nullptr) : name_(name), version_(version) {}

  // Null if this libc lacks it.
  Function* find() {
    if (!found())
      found_ = reinterpret_cast<Function*>(version_ ? dlvsym(RTLD_NEXT, name_, version_)
                                                    : dlsym(RTLD_NEXT, name_));
    return found();
  }
  Function* found() const { return found_.load(std::memory_order_relaxed); }

  template <class... Args>
  [[gnu::always_inline]] auto operator()(Args... args) {
    Function* function = found() ? found() : find();
    if (function) return function(args...);
    // The app has found the hook by dlsym, on a libc that is too old.
    errno = ENOSYS;
    return (decltype(function(args...)))-1;
  }

 private:
  const char* name_;
  const char* version_;
  std::atomic<Function*> found_ = nullptr;
};

// Hooks run in signal handlers and in forked children, where dlsym is not safe, so look all up at load. One
// that runs even earlier looks up its own.
template <class... Functions>
void find_all(Functions&... functions) {
  if (((functions.find() == nullptr) | ...)) dlerror();
}

}  // namespace hkc::hijack
