// The function that a hook stands in for.
#pragma once

#include <dlfcn.h>

#include <atomic>
#include <cerrno>
#include <cstdint>

#include "hijack/export.h"
#include "src/elf/next_symbol.h"

namespace hkc::hijack {

// From a system call's own result to -1 and errno.
inline long from_raw(long result) {
  if (result >= 0 || result < -4095) return result;
  errno = -result;
  return -1;
}

// It is looked up when it is first needed, since a process uses few of them, and should start quickly.
template <class Function>
class Next {
 public:
  // A null `name` stands for no function.
  explicit constexpr Next(const char* name, const char* version = nullptr) : name_(name), version_(version) {}

  // Null if this libc lacks it.
  [[gnu::always_inline]] Function* find() {
    const uintptr_t address = address_.load(std::memory_order_relaxed);
    return address > kMissing ? reinterpret_cast<Function*>(address) : look_up();
  }

  template <class... Args>
  [[gnu::always_inline]] auto operator()(Args... args) {
    Function* function = find();
    if (function) return function(args...);
    // The app has found the hook by dlsym, on a libc that is too old.
    errno = ENOSYS;
    return (decltype(function(args...)))-1;
  }

 private:
  static constexpr uintptr_t kMissing = 1;

  [[gnu::noinline]] Function* look_up() {
    if (name_ == nullptr || address_ == kMissing) return nullptr;
    void* const found = elf::next_symbol(name_, version_);
    address_ = found != nullptr ? reinterpret_cast<uintptr_t>(found) : kMissing;
    return reinterpret_cast<Function*>(found);
  }

  const char* name_;
  const char* version_;
  std::atomic<uintptr_t> address_ = 0;
};

}  // namespace hkc::hijack
