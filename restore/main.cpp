// hkc-restart: the choice of an image.
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>

#include "restore/job.h"
#include "restore/launch.h"
#include "restore/options.h"
#include "restore/steps.h"
#include "src/base/progress.h"
#include "src/base/settings/settings.h"
#include "src/host/stopped/common/job_notes.h"
#include "src/store/recovery/recover.h"
#include "src/sys/messages/launchers_stderr.h"
#include "src/usage/tool.h"

namespace hkc::restore {
namespace {

// Returns only for --check, or with an error.
void restart(const std::string& path, const Options& options) {
  ProgressBar bar(options.check ? "verifying" : "loading");
  const auto progress = [&](uint64_t done, uint64_t total) {
    bar.update(done, total);
    if (done == total) bar.clear();
  };
  image::Reader reader =
      image::Reader::open(path, {.any_owner = options.any_owner, .progress = progress}).value();
  options.check_job(reader);
  const host::files::RestoreOptions files = options.files_for(reader);
  CheckedImage checked(std::move(reader), files);
  checked.set_environment(options.environment);
  if (options.check) {
    const std::vector<std::string> changes = checked.check();
    checked.reader.verify().value();
    std::printf("%s can be restarted here\n", printable(path).c_str());
    for (const std::string& change : changes) std::printf("it would %s\n", change.c_str());
    return;
  }
  if (const uint32_t ranks = checked.reader.manifest().ranks) {
    fail(error("{} is one rank's image from an MPI job", path)
             .advise(fmt::format("restart its set with mpirun -np {} hkc-restart", ranks)));
  }
  checked.claim();
  call_hub(checked, options);
  Launch launch(checked);
  const Status undone = undo_with_steps(checked, [&] { return launch.undo(); });
  checked.hub.reset();
  if (undone) launch.supervise();
  launch.abandon();
  fail(undone.error());
}

bool verifies(const std::string& path) {
  const auto reader = image::Reader::open(path, {.any_owner = true});
  return reader && reader->verify();
}

std::string newest_image(const Options& options, bool verify) {
  store::RecoveryOptions wanted = options.wanted();
  wanted.verify = verify;
  const std::optional<store::Recovered> found = store::recover(settings(), options.target, wanted).value();
  if (!found) fail({fmt::format("{} holds no image", options.target), "", ENODATA});
  return found->path;
}

// Returns false if it is lost, and `options` then passes over it.
bool is_whole_with_steps(const std::string& path, const Status& restarted, Options& options) {
  if (restarted || restarted.error().os_error != ENODATA) return true;
  const store::ListedImage image = store::list_image(path);
  if (image.manifest.step_runs.empty() || !options.skipped.insert(image.sequence).second) return true;
  log_warning("passing over {}: {}", printable(store::name_of(path)), restarted.error().what);
  options.run = image.manifest.run;
  return false;
}

// Loading checks every byte, so the first try saves reading the image twice. Only damage is a reason to look
// further, which may lose work.
void restart_newest(Options options) {
  for (bool verify = false;;) {
    const std::string path = newest_image(options, verify);
    const Status status = attempt([&] { restart(path, options); });
    if (!is_whole_with_steps(path, status, options)) continue;
    if (status || verify || verifies(path)) return status.value();
    verify = true;
  }
}

// Or the app would get one of our files as a standard stream.
void open_closed_streams() {
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(fd, F_GETFD) < 0) open("/dev/null", O_RDWR);
  }
}

// Each of the job's processes finds here which of its settings this restart changes.
void note_overrides_for_the_job() {
  const auto applied_to = [](bool io_uring) {
    Settings base = settings();
    base.signal = base.exit_signal = host::JobSettings::kUnchanged;
    base.io_uring = io_uring;
    base.grace = {};
    base.watch.clear();
    const Result<Settings> changed = apply_settings(base, setting_variables());
    return changed ? *changed : base;
  };
  const Settings now = applied_to(false);
  const int io_uring =
      now.io_uring == applied_to(true).io_uring ? int{now.io_uring} : host::JobSettings::kUnchanged;
  const bool needs_exit_signal = now.grace.count() != 0 && now.watch.empty();
  host::JobNotes{{now.signal, now.exit_signal, io_uring}, needs_exit_signal ? SIGTERM : 0}.write_to(0);
}

int run(int argc, char** argv) {
  hold_signals();
  open_closed_streams();
  const auto options = attempt([&] { return parse_options(argc, argv); });
  if (!options) {
    log_error("{}; try hkc-restart --help", options.error().message());
    return cli::kExitUsage;
  }
  if (const char* told = getenv(std::string(sys::kStderrKey).c_str()); told != nullptr && task_image())
    sys::adopt_launchers_stderr(told);
  set_log_level(settings().log);
  warn_of_unknown_settings(setting_variables());
  note_overrides_for_the_job();
  const Result<bool> done = attempt([&] {
    if (is_rank_of_job(*options)) return restart_job(*options);
    struct stat target = {};
    const bool is_folder = stat(options->target.c_str(), &target) == 0 && S_ISDIR(target.st_mode);
    is_folder ? restart_newest(*options) : restart(options->target, *options);
    return true;
  });
  if (done && *done) return 0;
  if (!done) task_image() ? tell_hub_of(done.error()) : log_error("{}", done.error().message());
  return options->check ? cli::kExitNo : kExitFailure;
}

}  // namespace
}  // namespace hkc::restore

int main(int argc, char** argv) { return hkc::restore::run(argc, argv); }
