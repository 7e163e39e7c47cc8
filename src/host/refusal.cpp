#include "src/host/refusal.h"

#include <cstdarg>
#include <cstdio>

namespace hkc::host {

bool Refusal::because(const char* advice, const char* format, ...) noexcept {
  if (*this) return false;
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(text_, sizeof text_, format, arguments);
  va_end(arguments);
  advice_ = advice;
  return false;
}

bool Refusal::failed_to(const char* action, long result) noexcept {
  if (*this) return false;
  os_error_ = -result;
  return because("", "cannot %s", action);
}

Error Refusal::error() const { return os_error_ ? with_os_error(text_, os_error_) : Error{text_, advice_}; }

}  // namespace hkc::host
