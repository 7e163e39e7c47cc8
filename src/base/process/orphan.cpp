#include "src/base/process/orphan.h"

#include <sched.h>
#include <sys/wait.h>

#include <csignal>

#include "src/base/settings/settings.h"
#include "src/sys/job_mark.h"
#include "src/sys/mapped_vector.h"
#include "src/sys/messages/launchers_stderr.h"
#include "src/sys/syscall.h"

namespace hkc {
namespace {

// Two clones that share this memory while this thread waits. The first has no exit signal, so the app's
// handlers and waits never see it, and it leaves the second an orphan. They make raw calls only, past the
// library's hooks.
class Orphan {
 public:
  Status start(const std::vector<std::string>& words, const std::vector<std::string>& environment) {
    for (const std::string& word : words) argv_.push_back(word.c_str());
    argv_.push_back(nullptr);
    for (const std::string& entry : environment) environment_.push_back(entry.c_str());
    environment_.push_back(nullptr);
    if (!stacks_.resize(2 * kStackBytes)) return with_os_error("can't get memory for a stack", ENOMEM);
    // They stay blocked in the helper, where a request that is meant for the whole job would be fatal.
    uint64_t mask = ~uint64_t{0};
    swap_mask(mask);
    const pid_t parent = clone(run_parent, stacks_.data() + kStackBytes, CLONE_VM | CLONE_VFORK, this);
    if (parent < 0) failure_ = errno;
    if (parent > 0) sys::call(SYS_wait4, parent, 0, static_cast<unsigned>(__WCLONE));
    swap_mask(mask);
    if (failure_ != 0) return with_os_error("can't start " + words[0], failure_);
    return {};
  }

 private:
  static constexpr size_t kStackBytes = 64 << 10;

  static void swap_mask(uint64_t& mask) {
    const uint64_t wanted = mask;
    sys::call(SYS_rt_sigprocmask, SIG_SETMASK, reinterpret_cast<long>(&wanted), reinterpret_cast<long>(&mask),
              sizeof(mask));
  }

  static int run_parent(void* context) {
    auto* self = static_cast<Orphan*>(context);
    sys::JobMark::leave_job();
    if (clone(run_program, self->stacks_.data() + 2 * kStackBytes, CLONE_VM | CLONE_VFORK | SIGCHLD, self) <
        0)
      self->failure_ = errno;
    return 0;
  }

  static int run_program(void* context) {
    auto* self = static_cast<Orphan*>(context);
    const auto address = [](const void* pointer) { return reinterpret_cast<long>(pointer); };
    sys::give_stderr_to_helper();
    self->failure_ = -sys::call(SYS_execve, address(self->argv_[0]), address(self->argv_.data()),
                                address(self->environment_.data()));
    return kExitFailure;
  }

  sys::MappedVector<char> stacks_;
  std::vector<const char*> argv_;
  std::vector<const char*> environment_;
  int failure_ = 0;
};

}  // namespace

Status start_orphan(const std::vector<std::string>& words, const std::vector<std::string>& environment) {
  return Orphan().start(words, environment);
}

}  // namespace hkc
