#include "src/checkpoint/job.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <thread>

#include "src/base/log.h"
#include "src/base/settings/settings.h"
#include "src/jobs/death_log.h"
#include "src/jobs/invocation.h"
#include "src/jobs/name.h"
#include "src/jobs/saved/clearing.h"
#include "src/jobs/steps/protocol.h"
#include "src/voting/device/witness.h"

namespace hkc::checkpoint {
namespace {

using Seconds = std::chrono::duration<double>;

jobs::Journal journal() { return {settings().dir, settings().job}; }

// A script's tasks leave that to the script.
bool keeps_books() { return !settings().job.empty() && !jobs::steps::is_in_task(); }

bool is_declared_job() {
  return settings().job != jobs::environment_value(jobs::kDerivedJobVariable) ||
         settings().job == jobs::environment_value(jobs::kResumableJobVariable);
}

}  // namespace

JobPart::JobPart(Run& run, bool first) : run_(run), first_(first), is_declared_job_(is_declared_job()) {
  join();
  on_exit([](int status, void* self) { static_cast<JobPart*>(self)->exiting(status); }, this);
}

// The lock shows that the job is alive even if its `hkc run` has been killed. Only rank 0 takes it, since its
// `hkc run` may still be asking whether anyone has.
void JobPart::join() {
  pid_ = getpid();
  since_ = std::chrono::steady_clock::now();
  if (jobs::this_task().rank != 0 || !keeps_books()) return;
  Fd lock = journal().share();
  if (!lock) return;
  if (auto own = host::files::OwnFd::adopt(std::move(lock))) lock_ = std::move(*own);
}

void JobPart::note_root() const {
  if (!first_ || !lock_ || !journal().is_watched()) return;
  static_cast<void>(journal().note_mark(jobs::NotedMark::own()));
}

bool JobPart::may_outlive_root() const {
  const Result<jobs::History> history = journal().read();
  return !history || std::ranges::count(history->marks, jobs::NotedMark::own()) == 0;
}

void JobPart::captured(const image::Manifest& manifest) const {
  if (!manifest.in_set() && !jobs::steps::is_in_task())
    jobs::DeathLog(settings().dir, settings().job).note_checkpoint(manifest.created_ns);
}

std::optional<JournalNote> JobPart::note_for(const image::Manifest& manifest) const {
  if (!keeps_books() || manifest.rank != 0 || told_journal_) return std::nullopt;
  const bool loses_its_script = !first_ && !manifest.in_set() && lock_;
  return JournalNote{settings().job, manifest.job, manifest.run, !first_,
                     loses_its_script ? manifest.program : ""};
}

void JobPart::saved(const image::Manifest& manifest, const image::Timing& timing) {
  measured(timing);
  remember(manifest);
  told_journal_ = true;
}

void JobPart::measured(const image::Timing& timing) {
  auto_interval_.measured(timing.stall_us / 1e6, timing.written_us / 1e6);
}

void JobPart::restarted(const image::Manifest& identity) {
  join();
  run_.settle_in();
  remember(identity);
  // hkc-restart gives the program's own status, and the journal may be another one.
  first_ = true;
  note_root();
  told_journal_ = false;
}

void JobPart::remember(const image::Manifest& manifest) {
  if (has_image_ && finish_.run == manifest.run) return;
  finish_ = {manifest.run, manifest.rank, std::max(manifest.ranks, 1U)};
  has_image_ = true;
}

// So that `hkc run --resume` knows, even if this process was started without it.
void JobPart::exiting(int status) {
  if ((status & 0xff) != 0 || getpid() != pid_ || !keeps_books()) return;
  // Only the supervisor knows whether this run of the stretch is the last.
  if (const voting::Witness* witness = voting::Witness::on_duty(); witness && witness->is_in_stretch())
    return;
  const Status noted = attempt([&] {
    if (const std::optional<image::Manifest> before = run_.saved_before_exec()) remember(*before);
    if (!has_image_) return;
    const bool is_last = run_.leave();
    // A copy that runs beside its original, and has saved nothing yet, has no run of its own to finish.
    if (!run_.identity().in_set() && !is_last) return;
    // Without a journal nobody will resume the script, and its folder stays as it is.
    if (!first_ && finish_.ranks == 1 && !journal().share()) return;
    journal().note_finish(finish_).value();
    // This process may yet be killed, so an `hkc run --resume` that sees it end does the clearing.
    if (!is_declared_job_ || journal().is_watched()) return;
    jobs::clear_node_after_finish(settings(), finish_.run, [](std::chrono::milliseconds time) {
      std::this_thread::sleep_for(time);
      return true;
    });
  });
  if (!noted) log_debug("can't note that the job has finished: {}", noted.error().message());
}

std::chrono::milliseconds JobPart::interval() const {
  if (!settings().auto_interval) return settings().interval;
  const double running = Seconds(std::chrono::steady_clock::now() - since_).count();
  const double mtbf = settings().mtbf.count() != 0
                          ? Seconds(settings().mtbf).count()
                          : jobs::estimate_mtbf(settings().dir, settings().job, running);
  const auto pause = std::chrono::ceil<std::chrono::milliseconds>(Seconds(auto_interval_.pause(mtbf)));
  log_debug("the next checkpoint is in {} ms, for an MTBF of {:.0f} s", pause.count(), mtbf);
  return pause;
}

}  // namespace hkc::checkpoint
