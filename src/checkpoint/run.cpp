#include "src/checkpoint/run.h"

#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <filesystem>

#include "src/base/fault.h"
#include "src/base/version.h"
#include "src/history/recorder/epochs.h"
#include "src/history/repeats/repeats.h"
#include "src/host/records/files.h"
#include "src/host/stopped/process/signals.h"
#include "src/ids/ids.h"
#include "src/jobs/invocation.h"
#include "src/jobs/name.h"
#include "src/jobs/place.h"
#include "src/jobs/steps/protocol.h"
#include "src/store/folders.h"
#include "src/store/locks.h"
#include "src/store/store.h"
#include "src/sys/io.h"

namespace hkc::checkpoint {
namespace {

namespace fs = std::filesystem;

// Works on `environ` itself, since bash has a setenv of its own, which is not ready before its main.
void add_to_environment(const std::string& entry) {
  size_t count = 0;
  while (environ && environ[count]) ++count;
  auto** extended = new char*[count + 2]{};
  std::copy_n(environ, count, extended);
  extended[count] = strdup(entry.c_str());
  environ = extended;
}

}  // namespace

Run::Run(bool first)
    : stem_(fmt::format("{}-{}", jobs::plain_name(program_invocation_short_name), getpid())) {
  std::error_code ignored;
  identity_ = {.run = store::new_uuid(),
               .program = fs::read_symlink("/proc/self/exe", ignored),
               .arguments = jobs::own_command_line(),
               .version = version(),
               .start_folder = jobs::environment_value(jobs::kStartFolderVariable),
               .invocation = jobs::environment_value(jobs::kInvocationVariable)};
  if (identity_.start_folder.empty()) identity_.start_folder = fs::current_path(ignored);
  if (!first) return;
  const std::string own = fmt::format("{}:", getpid());
  const std::string inherited = jobs::environment_value(jobs::kRunVariable);
  if (inherited.empty()) add_to_environment(fmt::format("{}={}{}", jobs::kRunVariable, own, identity_.run));
  if (inherited.starts_with(own) && inherited.size() == own.size() + identity_.run.size()) {
    identity_.run = inherited.substr(own.size());
    follows_exec_ = true;
  }
}

std::optional<image::Manifest> Run::saved_before_exec() const {
  const auto image =
      follows_exec_ ? store::newest_image_of(settings(), identity_.run, getpid()) : std::nullopt;
  return image ? std::optional(image->manifest) : std::nullopt;
}

// The images from before an exec are this run's, and expire with the later ones only if they share their
// stem.
void Run::complete_identity() {
  if (const std::optional<image::Manifest> before = saved_before_exec(); before && !before->stem.empty()) {
    stem_ = before->stem;
    identity_.generation = before->generation;
  }
  follows_exec_ = false;
  // Whatever is wrong with the record, it must not cost the checkpoint.
  Result<std::optional<jobs::Invocation>> invocation =
      attempt([&] { return jobs::Invocation::from_text(identity_.invocation); });
  if (invocation && *invocation) invocation.value()->add_program(identity_.program);
  identity_.invocation = invocation && *invocation ? invocation.value()->to_text() : "";
}

// Two processes of one run would delete each other's images, and either's finish would count for both. The
// ranks of a set can't agree on a new run here, so they keep theirs.
void Run::part_from_twin() {
  const std::optional<uint64_t> last_at_restart = std::exchange(last_at_restart_, std::nullopt);
  if (!last_at_restart || identity_.in_set()) return;
  const bool has_twin =
      !leave() || store::last_of_run(settings().dir, stem_, identity_.run) > *last_at_restart;
  if (has_twin) identity_.run = store::new_uuid();
  mark_present();
}

void Run::mark_present() {
  Fd mark = store::mark_run_present(settings().dir, identity_.run);
  if (mark) presence_ = host::files::OwnFd::try_adopt(std::move(mark));
}

bool Run::leave() {
  // Forked children share the lock, so closing it would not be enough.
  if (presence_) store::unmark_run(presence_.get());
  presence_.reset();
  return !store::is_run_present(settings().dir, identity_.run);
}

void Run::join(const std::string& run, const std::string& stem, uint32_t rank, uint32_t ranks) {
  identity_.run = run;
  identity_.rank = rank;
  identity_.ranks = ranks;
  stem_ = stem;
  follows_exec_ = false;
  presence_.reset();
  bases_.forget();
}

// A rank that is recorded from its start has had a history of its own until now.
void Run::share_history(const std::string& name) {
  history_ = fs::path(settings().dir) / name;
  const std::string_view current = history::current_folder();
  if (current.empty() || current == history_) return;
  history::join(history_);
  history::load_repeats();
}

// A process that is being recorded already must stay with that history, which earlier images may count on.
std::string Run::history_folder() const {
  if (!history_.empty()) return history_;
  const std::string current = history::current_folder();
  return current.empty() ? fmt::format("{}/.{}.history", settings().dir, identity_.run) : current;
}

void Run::propose(Draft& draft) {
  fault_point("checkpoint.folder").value();
  if (sequence_ == 0) complete_identity();
  part_from_twin();
  const bool in_set = identity_.in_set();
  const store::RunId id{identity_.run, stem_, in_set ? std::optional(identity_.rank) : std::nullopt};
  draft.destination = store::next_destination(settings(), id, sequence_, draft.request.exit).value();
  image::Manifest& manifest = draft.manifest = identity_;
  manifest.stem = stem_;
  manifest.pid = ids::as_seen(getpid());
  manifest.translates_ids = true;
  manifest.leadership = leadership();
  manifest.host = jobs::host_name();
  const std::string job =
      jobs::steps::is_in_task() ? jobs::steps::job_of_tasks(settings().job) : settings().job;
  manifest.job = in_set ? job : jobs::own_job_name(job, jobs::this_task());
  manifest.image_folder = jobs::this_place(settings().dir).image_folder;
  manifest.created_ns = std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
  bases_.choose(draft);
}

// A group or a session that the launcher has made for the program stays the launcher's. A shell with job
// control, which ignores SIGTTOU, needs a group of its own whoever has made it.
image::Leadership Run::leadership() const {
  if (getpgrp() != getpid()) return image::Leadership::none;
  if (getsid(0) == getpid() && !was_given_session_) return image::Leadership::session;
  const bool controls_jobs = host::action_of(SIGTTOU).is_ignored() && sys::RawFile("/dev/tty", O_NONBLOCK);
  return controls_jobs || !was_given_group_ ? image::Leadership::group : image::Leadership::none;
}

store::Publication Run::publication(const std::string& image, bool exiting) const {
  store::Publication publication = store::publication_of(settings(), image, origin_, exiting, sequence_ == 0);
  // The ranks of a set must all go by the same limits.
  if (keeps_all_ && !identity_.in_set())
    publication.max_bytes = publication.keep = publication.local_keep = 0;
  return publication;
}

void Run::record(const image::Written& written) {
  sequence_ = written.sequence;
  bases_.written(written);
  if (!presence_) mark_present();
}

void Run::restarted(const Draft& draft) {
  const std::string& image = draft.restart->values.at(host::kImageKey);
  std::error_code failed;
  origin_ = fs::canonical(image, failed);
  if (failed) origin_ = image;
  identity_.start_folder = draft.restart->values.at(host::kStartFolderKey);
  const auto history = draft.restart->values.find(host::files::kHistoryKey);
  history_ = history == draft.restart->values.end() ? "" : history->second;
  ++identity_.generation;
  sequence_ = draft.destination.sequence;
  bases_.restarted_from(origin_);
}

void Run::settle_in() {
  mark_present();
  if (!identity_.in_set())
    last_at_restart_ = std::max(sequence_, store::last_of_run(settings().dir, stem_, identity_.run));
}

}  // namespace hkc::checkpoint
