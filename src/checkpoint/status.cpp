#include "src/checkpoint/status.h"

#include <ranges>

#include "src/base/log.h"
#include "src/base/process/drawing.h"
#include "src/base/settings/settings.h"
#include "src/base/settings/values.h"
#include "src/checkpoint/job_size.h"
#include "src/cuda/device.h"
#include "src/host/family_blockers.h"
#include "src/image/describe.h"

namespace hkc::checkpoint {
namespace {

std::string describe_kernel(const cuda::RunningKernel& kernel) {
  std::string text =
      fmt::format("{}, launched {} ago, ", demangle(kernel.kernel), image::describe_time(kernel.age));
  text +=
      kernel.last_frozen ? image::describe_ctas(*kernel.last_frozen) : fmt::format("{} CTAs", kernel.ctas);
  text += ", freeze: " + kernel.freeze;
  return kernel.reason.empty() ? text : fmt::format("{} ({})", text, kernel.reason);
}

std::string describe_triggers() {
  const Settings& now = settings();
  std::string text = "on SIG" + signal_name(now.signal);
  if (now.exit) text += " (then exit)";
  if (now.exit_signal != 0) text += fmt::format(", on SIG{} (then exit)", signal_name(now.exit_signal));
  if (!now.watch.empty()) text += ", when HKC_WATCH succeeds (then exit)";
  if (now.grace.count() != 0) text += ", as a notice of " + image::describe_time(now.grace) + " needs";
  if (now.interval.count() != 0) text += ", every " + image::describe_time(now.interval);
  if (now.auto_interval) text += ", at automatic intervals";
  if (now.levels.local == 0) return text + ", into " + now.dir;
  return text + ", into " + now.local_dir + (now.levels.shared == 0 ? "" : " and then " + now.dir);
}

std::string status_line(std::string_view label, const std::string& value) {
  return fmt::format("{:<17}{}\n", label, printable(value));
}

// The control channel's reply has room for this many.
constexpr size_t kMostDrawn = 200;

std::string draw_relatives(const std::vector<host::Relative>& relatives) {
  using Standing = host::Relative::Standing;
  if (relatives.empty()) return "";
  std::vector<DrawnProcess> drawn{{0, sys::own_pid(), host::command_of(sys::own_pid()).c_str()}};
  for (const host::Relative& relative : relatives | std::views::take(kMostDrawn)) {
    const std::string_view note = relative.standing == Standing::ended      ? "ended"
                                  : relative.standing == Standing::left_out ? "not saved"
                                  : relative.standing == Standing::own_job  ? "a job of its own"
                                  : relative.facts.is_stopped()             ? "stopped"
                                                                            : "";
    const std::string command = host::command_of(relative.pid).c_str();
    drawn.push_back(
        {relative.depth, relative.pid, command.empty() ? relative.facts.name.c_str() : command, note});
  }
  std::string text = status_line("processes", std::to_string(relatives.size() + 1));
  for (const std::string& line : draw_process_tree(drawn)) text += fmt::format("{:<17}{}\n", "", line);
  return text;
}

std::string describe_state(const Suspended& suspended) {
  if (!suspended) return "running";
  return fmt::format("suspended for {}, with no GPU; 'hkc resume' goes on", image::describe_time(*suspended));
}

}  // namespace

std::string describe_member(const Suspended& suspended, const std::vector<Error>& blockers) {
  std::string text = status_line("state", describe_state(suspended));
  const cuda::Activity activity = cuda::activity(true);
  for (const cuda::RunningKernel& kernel : activity.kernels)
    text += status_line("kernel", describe_kernel(kernel));
  if (activity.kernels.empty()) text += status_line("kernel", "none running");
  text += status_line("device memory", format_bytes(activity.device_bytes));
  for (const Error& blocker : blockers) text += status_line("blocker", blocker.message());
  return text;
}

std::string describe_status(const image::Manifest& identity, const std::string& last_checkpoint, bool writing,
                            const Suspended& suspended, const std::vector<Error>& blockers) {
  std::string text;
  const auto line = [&](std::string_view label, const std::string& value) {
    text += status_line(label, value);
  };
  line("program", identity.program);
  line("run", identity.generation == 0 ? identity.run
                                       : fmt::format("{}, restart {}", identity.run, identity.generation));
  line("state", describe_state(suspended));
  line("checkpoints", describe_triggers());
  const std::vector<host::Relative> relatives = host::list_relatives();
  text += draw_relatives(relatives);
  const cuda::Activity activity = cuda::activity(true);
  for (const cuda::RunningKernel& kernel : activity.kernels) line("kernel", describe_kernel(kernel));
  if (activity.kernels.empty() && relatives.empty()) line("kernel", "none running");
  line("last checkpoint", last_checkpoint.empty() ? "none yet" : last_checkpoint);
  if (writing) line("now", "writing an image");
  const uint64_t host_bytes = likely_host_bytes(relatives);
  line("next image", fmt::format("about {} before compression ({} host, {} device)",
                                 format_bytes(host_bytes + activity.device_bytes), format_bytes(host_bytes),
                                 format_bytes(activity.device_bytes)));
  for (const Error& blocker : blockers) line("blocker", blocker.message());
  if (blockers.empty()) line("blockers", "none");
  return text;
}

}  // namespace hkc::checkpoint
