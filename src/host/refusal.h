// An error that can be made while threads are stopped.
#pragma once

#include "src/base/error.h"
#include "src/sys/syscall.h"

namespace hkc::host {

class Refusal {
 public:
  // Both keep the first reason, and return false for the caller to pass on. `advice` is a literal.
  [[gnu::format(printf, 3, 4)]] bool because(const char* advice, const char* format, ...) noexcept;
  // `result` is minus an error number, as from sys::call().
  bool failed_to(const char* action, long result) noexcept;

  explicit operator bool() const { return text_[0] != 0; }
  const char* text() const { return text_; }
  int os_error() const { return os_error_; }
  Error error() const;

 private:
  char text_[512] = {};
  const char* advice_ = "";
  int os_error_ = 0;
};

}  // namespace hkc::host
