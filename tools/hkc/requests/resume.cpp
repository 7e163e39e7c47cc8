// hkc resume: finds GPUs for a suspended job, waits until they have room, and lets the job go on.
//
// The waiting is done here, so the job itself stays free for checkpoints, and an interrupt changes nothing.
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <thread>

#include "src/base/codec.h"
#include "src/base/log.h"
#include "src/base/settings/values.h"
#include "src/control/needs.h"
#include "src/placement/reservation.h"
#include "tools/hkc/commands.h"
#include "tools/hkc/requests/ask.h"

namespace hkc::cli {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// A restore that runs out of memory may cost the program its life, and hkc can't see all that a context
// takes.
constexpr uint64_t kMarginForEachProcess = 512 << 20;

bool is_this_users(pid_t pid) {
  struct stat status = {};
  return stat(fmt::format("/proc/{}", pid).c_str(), &status) == 0 && status.st_uid == geteuid();
}

// All that is suspended under one pid. The ranks of an MPI job are programs of their own.
class SuspendedJob {
 public:
  void add(const control::Endpoint& program, const std::string& answer) {
    auto needs = decode<control::Needs>(answer, "the program's answer");
    if (!needs.processes.empty()) programs_.push_back(program);
    lacks_image_ = lacks_image_ || needs.lacks_image;
    for (image::DeviceSummary& process : needs.processes) {
      // The driver's file is code, which this process would run with its own rights.
      if (!is_this_users(program.pid)) process.driver_path.clear();
      if (!process.initialised) continue;
      if (device_.initialised &&
          !std::ranges::equal(device_.gpus, process.gpus, {}, &image::Gpu::uuid, &image::Gpu::uuid))
        sees_the_same_gpus_ = false;
      image::merge_device(device_, process);
      for (const image::Gpu& gpu : process.gpus) {
        if (gpu.used_bytes != 0) most_on_one_gpu_ = std::max(most_on_one_gpu_, ++users_[gpu.uuid]);
      }
    }
  }

  bool empty() const { return programs_.empty(); }
  bool lacks_image() const { return lacks_image_; }

  // Unless the user says so, no process moves to a GPU that it does not see.
  Result<placement::Reservation> reserve(bool any_gpu) const {
    return placement::reserve_gpus(
        device_, any_gpu ? placement::Among::visible : placement::Among::jobs_own,
        {any_gpu || sees_the_same_gpus_ ? placement::Moving::to_idle : placement::Moving::if_missing,
         most_on_one_gpu_ * kMarginForEachProcess});
  }

  int resume(const std::string& gpu_map) const {
    std::vector<control::Call> calls;
    calls.reserve(programs_.size());
    for (const control::Endpoint& program : programs_)
      calls.push_back(control::Call::send(program, control::Verb::resume, gpu_map).value());
    int status = 0;
    for (const control::Call& call : calls) {
      const Result<control::Reply> reply = call.await([] {});
      if (reply && reply->answer == control::Answer::done) continue;
      log_error("not resumed: {}", reply ? reply->text : reply.error().message());
      status = kExitNo;
    }
    return status;
  }

 private:
  std::vector<control::Endpoint> programs_;
  image::DeviceSummary device_;
  bool lacks_image_ = false;
  bool sees_the_same_gpus_ = true;
  std::map<std::string, unsigned> users_;  // Of each GPU.
  unsigned most_on_one_gpu_ = 0;
};

// Once a restore has run out of memory, it is too late for an image. If this fails, the resume goes ahead.
void save_first(const Arguments& arguments) {
  log_info(
      "saving the job first, since it is lost if another process takes the GPU's memory during the resume");
  ask(arguments, control::Verb::checkpoint, "not saved",
      [](const control::Endpoint&, const std::string& image) { log_info("saved: {}", printable(image)); });
}

int resume_job(const Arguments& arguments) {
  Clock::time_point deadline = Clock::time_point::max();
  if (arguments.has("--wait")) {
    const std::optional<std::chrono::milliseconds> wait = parse_duration(arguments["--wait"]);
    if (!wait) {
      log_error("bad value '{}' for --wait; use a time such as 0, 90s or 2h", arguments["--wait"]);
      return kExitUsage;
    }
    deadline = Clock::now() + *wait;
  }
  bool may_save = !arguments.has("--no-image");
  for (Clock::duration pause = 0s;;) {
    SuspendedJob job;
    const auto add = [&](const control::Endpoint& program, const std::string& answer) {
      job.add(program, answer);
    };
    if (const int status = ask(arguments, control::Verb::needs, "not resumed", add)) return status;
    if (job.empty()) return log_info("process {} is not suspended", arguments["PID"]), 0;
    const Result<placement::Reservation> reserved = job.reserve(arguments.has("--any-gpu"));
    if (!reserved && (reserved.error().os_error != ENOMEM || Clock::now() >= deadline)) {
      log_error("not resumed: {}", reserved.error().message());
      return kExitNo;
    }
    const bool is_contested = !reserved || reserved->is_shared;
    if (is_contested && job.lacks_image() && std::exchange(may_save, false)) {
      save_first(arguments);
      continue;
    }
    if (reserved) return job.resume(reserved->gpu_map);
    if (pause == 0s) log_info("waiting for room: {}", reserved.error().what);
    // A look makes a context on a GPU that others use, so looks grow rarer.
    pause = std::clamp<Clock::duration>(2 * pause, 250ms, 10s);
    std::this_thread::sleep_for(std::min(pause, deadline - Clock::now()));
  }
}

}  // namespace

Command resume_command() {
  return {"resume",
          "Let a suspended job go on, on an idle GPU if it has the choice, as soon as there is room",
          {{"--wait", "TIME", "Give up if there is no room after this time; by default it waits for ever"},
           {"--any-gpu", "", "Choose among the GPUs that this command sees, not only among the job's"},
           {"--no-image", "", "Don't save the job first, even if other processes use its GPU"},
           pid_operand()},
          resume_job};
}

}  // namespace hkc::cli
