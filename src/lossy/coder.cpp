#include "src/lossy/coder.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <new>
#include <vector>

#include "src/base/directory.h"
#include "src/sys/job_mark.h"
#include "src/sys/syscall.h"

namespace hkc::lossy {
namespace {

// Two clones that share this memory while this thread waits. An exec gives a process the exit signal SIGCHLD,
// so the first clone, which has none, stays between the app and the program. They make raw calls only.
class HiddenChild {
 public:
  HiddenChild(std::string path, int passed) : path_(std::move(path)), passed_(passed) {}

  // Returns its status, as waitpid() gives it.
  int run() {
    uint64_t mask = ~uint64_t{0};
    uint64_t before = 0;
    sys::call(SYS_rt_sigprocmask, SIG_SETMASK, &mask, &before, sizeof mask);
    const pid_t parent = clone(run_parent, stacks_.data() + kStackBytes, CLONE_VM | CLONE_VFORK, this);
    if (parent < 0) failure_ = errno;
    if (parent > 0) sys::call(SYS_wait4, parent, nullptr, static_cast<unsigned>(__WCLONE));
    sys::call(SYS_rt_sigprocmask, SIG_SETMASK, &before, nullptr, sizeof mask);
    if (failure_ != 0) fail(with_os_error("can't start " + path_, failure_));
    return status_;
  }

 private:
  static constexpr size_t kStackBytes = 64 << 10;

  static int run_parent(void* context) {
    auto* self = static_cast<HiddenChild*>(context);
    sys::JobMark::leave_job();
    sys::call(SYS_prctl, PR_SET_PDEATHSIG, SIGKILL);
    // If the app ignores SIGCHLD, the program would leave no status.
    const std::array<uint64_t, 4> default_action{};
    sys::call(SYS_rt_sigaction, SIGCHLD, &default_action, nullptr, sizeof(uint64_t));
    const pid_t program =
        clone(run_program, self->stacks_.data() + 2 * kStackBytes, CLONE_VM | CLONE_VFORK | SIGCHLD, self);
    if (program < 0) self->failure_ = errno;
    if (program > 0) sys::call(SYS_wait4, program, &self->status_, 0);
    return 0;
  }

  // Signals stay blocked, since a request that is meant for the whole job would be fatal. The environment is
  // empty, so there is no preload.
  static int run_program(void* context) {
    auto* self = static_cast<HiddenChild*>(context);
    sys::call(SYS_prctl, PR_SET_PDEATHSIG, SIGKILL);
    sys::call(SYS_fcntl, self->passed_, F_SETFD, 0);
    const std::array<const char*, 3> argv{self->path_.c_str(), self->argument_.c_str(), nullptr};
    self->failure_ = -sys::call(SYS_execve, argv[0], argv.data(), &argv.back());
    return 1;
  }

  std::string path_;
  int passed_;
  std::string argument_ = std::to_string(passed_);
  std::vector<char> stacks_ = std::vector<char>(2 * kStackBytes);
  int failure_ = 0;
  int status_ = SIGKILL;  // Stays so if the first clone is killed.
};

}  // namespace

Coder::Coder(const Array& array, Direction direction) : file_(memfd_create("hkc-zfp", MFD_CLOEXEC)) {
  const Tiling tiling(array);
  const uint64_t slot_bytes = count_of(tiling.extents(0)) * size_of(array.type);
  size_ = sizeof(Batch) + std::min<uint64_t>(tiling.count(), Batch::kMostTiles) * slot_bytes;
  const long sized = file_ ? sys::call(SYS_ftruncate, file_.get(), size_) : -errno;
  const long mapped =
      sized < 0 ? sized
                : sys::call(SYS_mmap, nullptr, size_, PROT_READ | PROT_WRITE, MAP_SHARED, file_.get(), 0);
  if (mapped < 0) fail(with_os_error("can't get memory to share with hkc-zfp", -mapped));
  batch_ = new (reinterpret_cast<void*>(mapped))
      Batch{.direction = direction, .type = array.type, .bound = array.bound, .slot_bytes = slot_bytes};
}

Coder::~Coder() { sys::call(SYS_munmap, batch_, size_); }

void Coder::run() {
  constexpr int kNotLoaded = 127;
  const std::string path = install_prefix() + "/libexec/hkc/hkc-zfp";
  const int status = HiddenChild(path, file_.get()).run();
  if (status == 0) return;
  if (WIFSIGNALED(status)) fail(error("{} was killed by signal {}", path, WTERMSIG(status)));
  if (WEXITSTATUS(status) == kNotLoaded)
    fail(error("{} can't load zfp", path).advise("install all of hkc, with its folder lib/hkc"));
  batch_->failure.back() = '\0';
  fail(batch_->failure[0] != '\0' ? Error{batch_->failure.data()} : error("{} has failed", path));
}

void check_coder() { Coder(Array{}, Direction::encode).run(); }

}  // namespace hkc::lossy
