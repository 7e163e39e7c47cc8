// Failing while threads are stopped.
#pragma once

#include "src/base/error.h"
#include "src/sys/syscall.h"
#include "src/sys/text.h"

namespace hkc::host {

// Why a snapshot is refused. It keeps the first reason.
class Refusal {
 public:
  // These return false, for the caller to pass on.
  template <class... Args>
  bool because(std::string_view advice, std::string_view pattern, const Args&... arguments) {
    if (*this) return false;
    text_ = Text(pattern, arguments...);
    advice_ = Advice("{}", advice);
    return false;
  }
  // `result` is minus an error number, as from sys::call().
  bool failed_to(const char* action, long result);
  // For another process's reason, or for an Error whose errno has yet to be spelled out.
  bool like(const Refusal& other, std::string_view prefix);
  bool like(const Error& error);

  explicit operator bool() const { return !text().empty(); }
  std::string_view text() const { return text_.view(); }
  int os_error() const { return os_error_; }
  // For ordinary code.
  Error error() const {
    return os_error_ ? with_os_error(text(), os_error_) : Error{text_.c_str(), advice_.c_str()};
  }

 private:
  using Text = sys::FixedText<512>;
  using Advice = sys::FixedText<256>;

  Text text_;
  Advice advice_;
  int os_error_ = 0;
};

// For a process that can't go on: one line on stderr, and status 125.
[[noreturn]] void give_up(std::string_view why);
// The same in a restarted process.
[[noreturn]] void abandon_restart(std::string_view action, long result);

}  // namespace hkc::host
