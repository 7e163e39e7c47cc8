#include "restore/job.h"

#include <fcntl.h>
#include <sys/resource.h>

#include <cstdio>

#include "restore/launch.h"
#include "restore/rank.h"
#include "restore/shared_windows.h"
#include "restore/steps.h"
#include "src/base/process/launcher.h"

namespace hkc::restore {
namespace {

// The program is told the number, so it must be one that none of its own descriptors needs.
Fd copy_above_the_apps(int fd, const CheckedImage& checked) {
  constexpr rlim_t kRoom = 64;
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = std::clamp(checked.files->first_free() + kRoom, limit.rlim_cur, limit.rlim_max);
  setrlimit(RLIMIT_NOFILE, &limit);
  Fd copy(fcntl(fd, F_DUPFD_CLOEXEC, checked.files->first_free()));
  if (!copy)
    fail(os_error("can't find a descriptor for the MPI proxy").advise("raise the limit with ulimit -n"));
  return copy;
}

Status restart_rank(Rank& rank, const std::string& path, const Options& options) {
  std::optional<CheckedImage> checked;
  std::optional<Launch> launch;
  std::vector<std::string> changes;
  Status all = rank.agree(attempt([&] {
    image::Reader reader = image::Reader::open(path, {.any_owner = options.any_owner}).value();
    options.check_job(reader);
    const host::files::RestoreOptions files = options.files_for(reader);
    checked.emplace(std::move(reader), files);
    checked->set_environment(options.environment);
  }));
  if (all) all = share_windows_again(rank, *checked->files);
  if (!all) return all;
  all = rank.agree(attempt([&] {
    if (options.check) {
      changes = checked->check();
      return checked->reader.verify().value();
    }
    checked->claim();
    call_hub(*checked, options);
    checked->proxy = copy_above_the_apps(rank.socket(), *checked);
    launch.emplace(*checked);
  }));
  // No rank undoes unless all can go on, and none goes on until all have undone.
  if (all && launch) all = undo_with_steps(*checked, [&] { return rank.agree(launch->undo()); });
  if (checked) checked->hub.reset();
  if (all && launch) launch->supervise();
  if (launch) launch->abandon();
  if (all && rank.rank() == 0) {
    std::printf("%s can be restarted here\n", printable(store::checkpoint_name(path)).c_str());
    for (const std::string& change : changes) std::printf("it would %s\n", change.c_str());
  }
  return all;
}

std::string find_rank_image(Rank& rank, const Options& options, const store::RecoveryOptions& wanted) {
  const std::optional<store::Recovered> found =
      store::recover(rank, settings(), options.target, wanted).value();
  if (!found) fail({fmt::format("{} holds no complete set of images", options.target), "", ENODATA});
  return found->path;
}

// Loading checks every byte, so the first try saves reading the images twice. Only damage is a reason to look
// further, which may lose work.
void restart_newest_set(Rank& rank, const Options& options) {
  store::RecoveryOptions wanted = options.wanted();
  wanted.verify = false;
  const std::string path = find_rank_image(rank, options, wanted);
  const Status first = restart_rank(rank, path, options);
  if (first) return;
  const auto verify = [&] { image::Reader::open(path, {.any_owner = true})->verify().value(); };
  if (rank.agree(attempt(verify))) fail(first.error());
  wanted.verify = true;
  restart_rank(rank, find_rank_image(rank, options, wanted), options).value();
}

}  // namespace

bool is_rank_of_job(const Options& options) {
  if (const std::optional<TaskImage> image = task_image()) return image->is_set;
  if (!launcher_place()) return false;
  const auto newest = store::newest_checkpoint(settings(), options.target, options.wanted());
  return newest && newest->has_value() && newest.value()->is_set();
}

bool restart_job(const Options& options) {
  Rank rank;
  const Status status = attempt([&] { restart_newest_set(rank, options); });
  if (!status && task_image()) {
    tell_hub_of(status.error());
  } else if (!status && rank.rank() == 0) {
    log_error("{}", status.error().message());
  }
  rank.finish();
  return static_cast<bool>(status);
}

}  // namespace hkc::restore
