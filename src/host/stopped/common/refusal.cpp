#include "src/host/stopped/common/refusal.h"

#include <unistd.h>

#include "src/base/settings/settings.h"
#include "src/sys/messages/launchers_stderr.h"
#include "src/sys/syscall.h"
#include "src/sys/text.h"

namespace hkc::host {

bool Refusal::failed_to(const char* action, long result) {
  if (*this) return false;
  os_error_ = -result;
  return because("", "cannot {}", action);
}

bool Refusal::like(const Refusal& other, std::string_view prefix) {
  if (!*this) os_error_ = other.os_error_;
  return because(other.advice_.view(), "{}{}", prefix, other.text());
}

bool Refusal::like(const Error& error) {
  if (!*this) os_error_ = error.os_error;
  return because(error.advice, "{}", error.what);
}

void give_up(std::string_view why) {
  const sys::FixedText<1024> line("hkc: {}\n", why);
  sys::write_message(line.view());
  for (;;) sys::call(SYS_exit_group, kExitFailure);
}

void abandon_restart(std::string_view action, long result) {
  give_up(sys::FixedText<256>("the restart failed: cannot {} (error {})", action, -result).view());
}

}  // namespace hkc::host
