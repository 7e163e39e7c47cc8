#include "src/checkpoint/stopped/steps.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include "src/checkpoint/stopped/commit.h"
#include "src/sys/messages/launchers_stderr.h"
#include "src/sys/text.h"
#include "src/sys/time.h"

namespace hkc::checkpoint {
namespace {

// Runs a program with an empty environment, and so with no preload, and returns whether it succeeded. It
// keeps this thread's mask, in which all signals are blocked. Nothing is copied, however large this process
// is: the child borrows its memory, and a piece of this stack, until the exec.
bool run_program(const char* const* arguments) {
  const auto execute = [](void* given) -> int {
    const char* const environment[] = {nullptr};
    sys::give_stderr_to_helper();
    sys::call(SYS_execve, *static_cast<const char**>(given), given, environment);
    return kExitFailure;
  };
  alignas(16) char stack[16 << 10];
  const pid_t child =
      clone(execute, stack + sizeof stack, CLONE_VM | CLONE_VFORK, const_cast<const char**>(arguments));
  // If the program ignores SIGCHLD, the wait still lasts as long as the child, but gives no status.
  int status = 0;
  while (child > 0 && sys::call(SYS_wait4, child, &status, __WALL, 0) == -EINTR) {
  }
  return child > 0 && status == 0;
}

}  // namespace

StoppedSteps::StoppedSteps(Draft& draft, const PreparedExit* exit) : draft_(draft), exit_(exit) {}

// So that all members find a file that they share in one state.
bool StoppedSteps::meet_group() noexcept {
  return !draft_.group.agree(group::Phase::stopped, {}, draft_.deadline).refused();
}

void StoppedSteps::image_flushed(host::FlushedImage& flushed) noexcept {
  if (exit_ == nullptr || !commit(flushed)) return;
  const group::Vote sum = vote_to_commit(draft_, nullptr);
  if (sum.refused()) return;

  const char* image = draft_.writer->committed()->path.data();
  flushed.end_other_processes();
  draft_.group.hand_over(exit_->publication);
  if (!run_publisher(image, sum.figures)) sys::write_message(exit_->warning);
  answer_clients(image);
  draft_.group.disband();
  sys::call(SYS_exit_group, kExitCheckpointed);
}

bool StoppedSteps::commit(host::FlushedImage& flushed) noexcept {
  tried_to_commit_ = true;
  draft_.timing.stall_us = (sys::kernel_clock(CLOCK_MONOTONIC) - exit_->requested_ns) / 1000;
  draft_.writer->set_timing(draft_.timing);
  return flushed.commit() && find_flaw(draft_) == Flaw::none;
}

bool StoppedSteps::run_publisher(const char* image, const group::Figures& figures) const noexcept {
  const sys::FixedText<128> numbers("{} {} {} {} {}", figures.stall_us, figures.stored_bytes,
                                    figures.ctas_finished, figures.ctas_in_flight, figures.ctas_unstarted);
  const char* const arguments[] = {exit_->publisher.c_str(), exit_->announcement.c_str(), image,
                                   numbers.c_str(), nullptr};
  return run_program(arguments);
}

void StoppedSteps::answer_clients(std::string_view image) const noexcept {
  for (const control::Address& client : exit_->audience.clients)
    control::send_reply(exit_->audience.socket.get(), client, control::Answer::done, image);
}

}  // namespace hkc::checkpoint
