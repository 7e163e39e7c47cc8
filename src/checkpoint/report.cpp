#include "src/checkpoint/report.h"

#include <dlfcn.h>

#include <algorithm>

#include "src/base/log.h"
#include "src/base/settings/settings.h"
#include "src/base/settings/values.h"
#include "src/checkpoint/mpi_job.h"
#include "src/checkpoint/run.h"
#include "src/cuda/device.h"
#include "src/driver/real_dlsym.h"
#include "src/host/process.h"
#include "src/image/describe.h"
#include "src/store/sets.h"
#include "src/store/store.h"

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

// A program that is linked with libhkc.so, not given it as a preload, may reach libc or the driver first.
bool hooks_come_first() {
  const auto is_from = [](const char* symbol, std::initializer_list<std::string_view> libraries) {
    Dl_info found{};
    if (dladdr(driver::real_dlsym()(RTLD_DEFAULT, symbol), &found) == 0) return false;
    const std::string_view path = found.dli_fname;
    const std::string_view name = path.substr(path.rfind('/') + 1);
    return std::ranges::any_of(libraries,
                               [&](std::string_view library) { return name.starts_with(library); });
  };
  static const bool first = !is_from("dlsym", {"libc.so", "libdl.so"}) && !is_from("cuInit", {"libcuda.so"});
  return first;
}

}  // namespace

std::string describe_image(const image::Manifest& manifest, const image::Written& written) {
  std::string text = written.path + " (";
  if (manifest.ranks != 0) {
    const size_t name = written.path.rfind('/') + 1;
    text = fmt::format("{}{} ({} rank{}, ", written.path.substr(0, name),
                       store::checkpoint_name(written.path.substr(name)), manifest.ranks,
                       manifest.ranks == 1 ? "" : "s");
  }
  text += fmt::format("{}{}, stall {}", manifest.base ? "delta, " : "", format_bytes(written.totals.stored),
                      image::describe_time(std::chrono::microseconds(written.timing.stall_us)));
  image::Launch sum;
  for (const image::Launch& launch : manifest.device.launches) {
    sum.finished += launch.finished;
    sum.in_flight += launch.in_flight;
    sum.unstarted += launch.unstarted;
  }
  if (!manifest.device.launches.empty()) text += ", " + image::describe_ctas(sum);
  return text + ")";
}

std::string describe_refusal(const Error& why) {
  return why.advice.empty() ? why.what + "; the program runs on, so ask again later" : why.message();
}

std::vector<Error> all_blockers() {
  std::vector<Error> blockers = cuda::blockers();
  if (!hooks_come_first()) {
    blockers.insert(blockers.begin(),
                    error("libhkc.so was loaded too late to see the program's calls")
                        .advise("link the program with -lhkc first, or start it with 'hkc run'"));
  }
  if (std::optional<Error> blocker = mpi_job().blocker()) blockers.push_back(std::move(*blocker));
  for (Error& blocker : host::blockers()) blockers.push_back(std::move(blocker));
  if (const Status folder = check_folder(settings().dir); !folder) blockers.push_back(folder.error());
  if (const Status folder = settings().levels.local != 0 ? check_folder(settings().local_dir) : Status();
      !folder)
    blockers.push_back(
        folder.error().advise("make that folder writable, or start the program with another HKC_LOCAL_DIR"));
  if (const Status usable = store::check_levels_alone(settings()); !usable && !mpi_job().involved())
    blockers.push_back(usable.error());
  return blockers;
}

std::string describe_status(const image::Manifest& identity, const std::string& last_checkpoint,
                            bool writing) {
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
  const std::vector<Error> blockers = all_blockers();
  for (const Error& blocker : blockers) line("blocker", blocker.message());
  if (blockers.empty()) line("blockers", "none");
  return text;
}

}  // namespace hkc::checkpoint
