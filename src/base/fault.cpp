#include "src/base/fault.h"

#include <unistd.h>

#include <csignal>

#include "src/base/settings/settings.h"

namespace hkc {

bool fault_at(std::string_view point) noexcept {
  const std::string_view armed = settings().fault;
  if (!armed.starts_with(point)) return false;
  const std::string_view action = armed.substr(point.size());
  if (action == ":kill") {
    kill(getpid(), SIGKILL);
    _exit(128 + SIGKILL);  // The first process of a pid namespace can't kill itself.
  }
  return action == ":error";
}

Status fault_point(std::string_view point) {
  if (!fault_at(point)) return {};
  return error("fault injected at {}", point).advise("unset HKC_FAULT");
}

}  // namespace hkc
