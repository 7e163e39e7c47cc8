#include "src/sys/fault.h"

#include <atomic>
#include <csignal>

#include "src/sys/syscall.h"

namespace hkc::sys {
namespace {

constinit std::atomic<const char*> armed_fault{""};

}  // namespace

void arm_fault(const char* setting) { armed_fault = setting; }

bool fault_at(std::string_view point) {
  std::string_view action = armed_fault.load();
  if (!action.starts_with(point)) return false;
  action.remove_prefix(point.size());
  if (action == ":kill") {
    call(SYS_kill, own_pid(), SIGKILL);
    call(SYS_exit_group, 128 + SIGKILL);  // The first process of a pid namespace can't kill itself.
  }
  return action == ":error";
}

}  // namespace hkc::sys
