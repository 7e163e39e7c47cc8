#include "src/jobs/launch/fresh_start.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <functional>

#include "src/base/fault.h"
#include "src/base/log.h"
#include "src/host/restart/rewind/rewind.h"
#include "src/store/histories.h"
#include "src/store/snapshot_folder.h"

namespace hkc::jobs {
namespace {

constexpr std::chrono::minutes kLongestUndoable(10);

// A full disk must not stop a job that could go on.
void warn_if_fails(const std::function<void()>& step) {
  if (const Status done = attempt(step); !done) log_warning("{}", done.error().message());
}

// The program shares its offsets with this process, and would leave a hole in a file that was cut back.
void follow_shortened_streams() {
  for (const int fd : {STDOUT_FILENO, STDERR_FILENO}) {
    struct stat status{};
    if (fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && lseek(fd, 0, SEEK_CUR) > status.st_size)
      lseek(fd, 0, SEEK_END);
  }
}

}  // namespace

bool FreshStart::awaits_ranks(uint32_t count) const {
  if (task_.count == 1 || !task_.launch_is_known) return false;
  const std::map<uint32_t, UndoableStart> starts = journal_.read()->undoable_starts;
  return std::any_of(starts.begin(), starts.lower_bound(count),
                     [&](const auto& each) { return each.second.launch != task_.launch; });
}

Status FreshStart::prepare(const host::files::RestoreOptions& options) {
  return attempt([&] {
    reset();
    const bool has_saved_itself = keeps_snapshots();
    const std::map<uint32_t, UndoableStart> starts = journal_.read()->undoable_starts;
    if (const auto last = starts.find(task_.rank); last != starts.end()) {
      if (is_ours(last->second) && !has_saved_itself && options.policy != host::files::FilePolicy::keep) {
        undo(last->second, options);
        history_ = last->second.folder;
      } else {
        discard(last->second.folder);
      }
    }
    if (has_saved_itself) return;
    warn_if_fails([&] {
      if (history_.empty()) history_ = store::make_history(settings_.dir);
      journal_.note_undoable(task_.rank, UndoableStart{history_, task_.launch, this_place(settings_.dir)})
          .value();
      setenv(kStartHistoryVariable, (settings_.dir + "/" + history_).c_str(), 1);
      deadline_ = Clock::now() + (fault_at("job.runs-long") ? std::chrono::minutes(0) : kLongestUndoable);
    });
  });
}

void FreshStart::cancel() {
  reset();
  // The job may have died between its first image and the journal's note of it.
  if (journal_.read()->undoable_starts.contains(task_.rank)) stop_undoing();
}

void FreshStart::reset() {
  unsetenv(kStartHistoryVariable);
  history_.clear();
  deadline_.reset();
}

void FreshStart::expire() {
  deadline_.reset();
  stop_undoing();
  store::give_up_first_epoch(settings_.dir + "/" + history_,
                             "the job has run for ten minutes without a checkpoint");
}

void FreshStart::end(bool finished) {
  if (!history_.empty() && (finished || !deadline_)) discard(history_);
}

void FreshStart::stop_undoing() const {
  warn_if_fails([&] { journal_.note_undoable(task_.rank, std::nullopt).value(); });
}

// If the image folder alone was copied, the files are still those of the original job, which may be running.
bool FreshStart::is_ours(const UndoableStart& last) const {
  const auto is_in = [&](const std::string& folder) {
    return access((folder + "/" + last.folder).c_str(), F_OK) == 0;
  };
  const Place here = this_place(settings_.dir);
  return is_in(here.image_folder) && (here.image_folder == last.place.image_folder ||
                                      !is_in(last.place.image_folder) || find_move(last.place, here));
}

bool FreshStart::keeps_snapshots() const {
  return !store::SnapshotFolder(settings_.dir, settings_.job, task_.rank).is_empty();
}

void FreshStart::undo(const UndoableStart& last, host::files::RestoreOptions options) const {
  // In front, so that the user's own map of that folder wins.
  if (const std::optional<Move> move = find_move(last.place, this_place(settings_.dir)))
    options.maps.insert(options.maps.begin(), {move->from, move->to});
  host::files::undo_without_image(settings_.dir + "/" + last.folder, options).value();
  follow_shortened_streams();
}

void FreshStart::discard(const std::string& name) const {
  stop_undoing();
  warn_if_fails([&] {
    store::remove_history_without_images(
        store::Folders::find(settings_.dir, settings_.local_dir, store::node_name(settings_)), name);
  });
}

}  // namespace hkc::jobs
