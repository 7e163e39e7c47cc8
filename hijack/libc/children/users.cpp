// Giving up root. Only its owner can open a history, so what the process and its children then do goes
// unrecorded. That must be said while it still can be.
#include "hijack/libc/hook.h"

namespace hkc::hijack {
namespace {

// In these shapes, u is the new effective user.
long changes_user(Call& call) {
  constexpr auto kUnchanged = static_cast<uid_t>(-1);
  const auto user = call.get<uid_t>('u');
  if (history::is_recording() && call.is_apps() && user != 0 && user != kUnchanged &&
      sys::call(SYS_geteuid) == 0)
    history::note_lost(nullptr, "a process of the job went on as another user");
  return call();
}

}  // namespace

HKC_WRAPPER(setuid, "u", changes_user)
HKC_FUNCTION(seteuid, "u", changes_user)
HKC_WRAPPER(setreuid, "-u", changes_user)
HKC_WRAPPER(setresuid, "-u", changes_user)

}  // namespace hkc::hijack
