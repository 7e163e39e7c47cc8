#include "src/checkpoint/status.h"

#include "src/base/log.h"
#include "src/base/settings/settings.h"
#include "src/base/settings/values.h"
#include "src/cuda/device.h"
#include "src/host/process.h"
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
  if (now.interval.count() != 0) text += ", every " + image::describe_time(now.interval);
  if (now.auto_interval) text += ", at automatic intervals";
  if (now.levels.local == 0) return text + ", into " + now.dir;
  return text + ", into " + now.local_dir + (now.levels.shared == 0 ? "" : " and then " + now.dir);
}

}  // namespace

std::string describe_status(const image::Manifest& identity, const std::string& last_checkpoint, bool writing,
                            const std::vector<Error>& blockers) {
  std::string text;
  const auto line = [&](std::string_view label, const std::string& value) {
    text += fmt::format("{:<17}{}\n", label, printable(value));
  };
  line("program", identity.program);
  line("run", identity.generation == 0 ? identity.run
                                       : fmt::format("{}, restart {}", identity.run, identity.generation));
  line("checkpoints", describe_triggers());
  const cuda::Activity activity = cuda::activity(true);
  for (const cuda::RunningKernel& kernel : activity.kernels) line("kernel", describe_kernel(kernel));
  if (activity.kernels.empty()) line("kernel", "none running");
  line("last checkpoint", last_checkpoint.empty() ? "none yet" : last_checkpoint);
  if (writing) line("now", "writing an image");
  const uint64_t host_bytes = host::likely_image_bytes();
  line("next image", fmt::format("about {} before compression ({} host, {} device)",
                                 format_bytes(host_bytes + activity.device_bytes), format_bytes(host_bytes),
                                 format_bytes(activity.device_bytes)));
  for (const Error& blocker : blockers) line("blocker", blocker.message());
  if (blockers.empty()) line("blockers", "none");
  return text;
}

}  // namespace hkc::checkpoint
