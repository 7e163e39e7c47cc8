#include "src/checkpoint/run.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "src/base/fault.h"
#include "src/base/version.h"
#include "src/history/recorder/epochs.h"
#include "src/history/repeats/repeats.h"
#include "src/host/records/files.h"
#include "src/host/stopped/process/signals.h"
#include "src/ids/ids.h"
#include "src/image/reader.h"
#include "src/jobs/name.h"
#include "src/jobs/place.h"
#include "src/store/folders.h"
#include "src/store/store.h"
#include "src/sys/io.h"

namespace hkc::checkpoint {
namespace {

namespace fs = std::filesystem;

}  // namespace

Run::Run() : stem_(fmt::format("{}-{}", jobs::plain_name(program_invocation_short_name), getpid())) {
  std::error_code ignored;
  identity_ = {.run = store::new_uuid(),
               .program = fs::read_symlink("/proc/self/exe", ignored),
               .arguments = jobs::own_command_line(),
               .version = version(),
               .start_folder = jobs::environment_value(jobs::kStartFolderVariable)};
  if (identity_.start_folder.empty()) identity_.start_folder = fs::current_path(ignored);
}

void Run::join(const std::string& run, const std::string& stem, uint32_t rank, uint32_t ranks) {
  identity_.run = run;
  identity_.rank = rank;
  identity_.ranks = ranks;
  stem_ = stem;
  last_.clear();
}

// A rank that is recorded from its start has had a history of its own until now.
void Run::share_history(const std::string& name) {
  history_ = fmt::format("{}/{}", settings().dir, name);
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

void Run::propose(Draft& draft) const {
  fault_point("checkpoint.folder").value();
  const bool in_set = identity_.in_set();
  const store::RunId id{identity_.run, stem_, in_set ? std::optional(identity_.rank) : std::nullopt};
  draft.destination = store::next_destination(settings(), id, sequence_, draft.request.exit).value();
  image::Manifest& manifest = draft.manifest = identity_;
  manifest.pid = ids::as_seen(getpid());
  manifest.translates_ids = true;
  manifest.leadership = leadership();
  manifest.host = jobs::host_name();
  manifest.job = in_set ? settings().job : jobs::own_job_name(settings().job, jobs::this_task());
  manifest.image_folder = jobs::this_place(settings().dir).image_folder;
  manifest.created_ns = std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
  choose_base(draft);
}

// A group or a session that the launcher has made for the program stays the launcher's. A shell with job
// control, which ignores SIGTTOU, needs a group of its own whoever has made it.
image::Leadership Run::leadership() const {
  if (getpgrp() != getpid()) return image::Leadership::none;
  if (getsid(0) == getpid() && !was_given_session_) return image::Leadership::session;
  const bool controls_jobs = host::action_of(SIGTTOU).is_ignored() && sys::RawFile("/dev/tty", O_NONBLOCK);
  return controls_jobs || !was_given_group_ ? image::Leadership::group : image::Leadership::none;
}

// With any doubt about the last image or its own bases, the next one is full.
void Run::choose_base(Draft& draft) const {
  if (last_.empty() || deltas_ >= settings().incremental) return;
  if (std::error_code failed;
      !fs::equivalent(fs::path(last_).parent_path(), draft.destination.folder, failed))
    return;
  const Result<image::Reader> base = image::Reader::open(last_, {.any_owner = true});
  if (!base || base->manifest().run != identity_.run) return;
  draft.manifest.base = {fs::path(last_).filename(), base->id()};
  draft.base_chunks = base->chunk_hashes();
}

store::Publication Run::publication(const std::string& image, bool exiting) const {
  return store::publication_of(settings(), image, origin_, exiting, sequence_ == 0);
}

void Run::record(const Draft& draft, const image::Written& written) {
  sequence_ = written.sequence;
  last_ = written.path;
  deltas_ = draft.manifest.base ? deltas_ + 1 : 0;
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
  last_.clear();
}

}  // namespace hkc::checkpoint
