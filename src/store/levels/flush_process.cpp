#include "src/store/levels/flush_process.h"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "src/base/bytes.h"
#include "src/base/directory.h"
#include "src/sys/job_mark.h"
#include "src/sys/mapped_vector.h"
#include "src/sys/messages/launchers_stderr.h"
#include "src/sys/syscall.h"

namespace hkc::store {
namespace {

std::string flusher_path() { return install_prefix() + "/libexec/hkc/hkc-flush"; }

// Two clones that share this memory while this thread waits. The first has no exit signal, so the app's
// handlers and waits never see it, and it leaves the second an orphan. They make raw calls only, past the
// library's hooks.
class Orphan {
 public:
  Status start(const std::vector<std::string>& words) {
    for (const std::string& word : words) argv_.push_back(word.c_str());
    argv_.push_back(nullptr);
    if (!stacks_.resize(2 * kStackBytes)) return with_os_error("can't get memory for a stack", ENOMEM);
    // They stay blocked in hkc-flush, where a request that is meant for the whole job would be fatal.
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
    // The environment is empty, so there is no preload.
    self->failure_ = -sys::call(SYS_execve, address(self->argv_[0]), address(self->argv_.data()),
                                address(&self->argv_.back()));
    return kExitFailure;
  }

  sys::MappedVector<char> stacks_;
  std::vector<const char*> argv_;
  int failure_ = 0;
};

}  // namespace

bool can_start_flush_process() {
  int is_subreaper = 0;
  prctl(PR_GET_CHILD_SUBREAPER, &is_subreaper);
  return getpid() != 1 && is_subreaper == 0 && access(flusher_path().c_str(), X_OK) == 0;
}

Status start_flush_process(const Publication& publication, const std::string& run) {
  return Orphan().start({flusher_path(), std::to_string(getpid()), run, to_hex(to_bytes(publication))});
}

}  // namespace hkc::store
