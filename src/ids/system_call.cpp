#include "src/ids/system_call.h"

#include <array>
#include <cerrno>

namespace hkc::ids {

// From the instruction that reads the numbering to the `syscall`.
struct GuardedRange {
  greg_t first;
  greg_t last;
};
extern "C" [[gnu::visibility("hidden")]] const std::array<GuardedRange, 3> hkc_guarded_ranges;

// Where system_call.S goes with the result of a call that starts a child.
extern "C" long hkc_child_started(long result, const Numbering* ids) {
  if (result >= 0) return (ids != nullptr ? *ids : numbering()).seen(static_cast<pid_t>(result));
  errno = static_cast<int>(-result);
  return -1;
}

void repeat_test_of_numbering(ucontext_t& context) {
  greg_t& next = context.uc_mcontext.gregs[REG_RIP];
  for (const GuardedRange& range : hkc_guarded_ranges) {
    if (next > range.first && next <= range.last) next = range.first;
  }
}

}  // namespace hkc::ids
