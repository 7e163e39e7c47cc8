#include "src/jobs/saved/step_images.h"

#include <fcntl.h>
#include <unistd.h>

#include "src/jobs/journal.h"
#include "src/jobs/steps/protocol.h"
#include "src/store/cleaning/removal.h"
#include "src/store/notes.h"
#include "src/store/retention.h"

namespace hkc::jobs {
namespace {

std::string mark_prefix(const Settings& settings) { return fmt::format(".{}.unfinished-", settings.job); }

std::string mark_path(const Settings& settings, uint64_t created_ns) {
  return fmt::format("{}/{}{}", settings.dir, mark_prefix(settings), created_ns);
}

void sync_image_folder(const Settings& settings) {
  if (fsync(open_file(settings.dir, O_RDONLY | O_DIRECTORY)->get()) != 0 && errno != EINVAL)
    fail(os_error("can't sync {}", settings.dir));
}

bool is_users_copy(const store::ListedImage& image) {
  const std::optional<store::ImageName> name = store::ImageName::parse(store::name_of(image.path));
  return !name || name->stem != image.manifest.stem || name->sequence != image.sequence;
}

}  // namespace

void mark_unfinished(const Settings& settings, uint64_t created_ns) {
  open_file(mark_path(settings, created_ns), O_WRONLY | O_CREAT | O_NOFOLLOW).value();
}

// Synced, since a mark that came back after a crash would cost a good checkpoint.
void mark_finished(const Settings& settings, uint64_t created_ns) {
  store::delete_files({mark_path(settings, created_ns)}).value();
  sync_image_folder(settings);
}

void delete_unfinished(const Settings& settings) {
  std::set<std::string> marks;
  for (const std::string& name : store::names_in(settings.dir)) {
    if (name.starts_with(mark_prefix(settings))) marks.insert(settings.dir + "/" + name);
  }
  if (marks.empty()) return;
  for (const store::ListedImage& image : store::list_folder(settings.dir).value()) {
    if (image.manifest.job == settings.job && marks.contains(mark_path(settings, image.manifest.created_ns)))
      store::delete_files({image.path}).value();
  }
  store::delete_files({marks.begin(), marks.end()}).value();
}

Swept sweep_step_images(const Settings& settings, const std::set<std::string>& running) {
  const std::vector<store::ListedImage> images = store::list_folder(settings.dir).value();
  std::set<uint64_t> needed_times;
  std::set<std::string> needed_runs;
  for (const store::ListedImage& image : images) {
    // It may be a script's.
    if (image.damage && image.damage->os_error != 0) return {.has_left_some = true};
    if (!image.manifest.step_runs.empty()) needed_times.insert(image.manifest.created_ns);
    needed_runs.insert(image.manifest.step_runs.begin(), image.manifest.step_runs.end());
  }
  Swept swept;
  const auto is_partly_needed = [&](const std::string& job, const std::string& run) {
    if (!job.starts_with(steps::job_of_tasks(settings.job)) || running.contains(run)) return false;
    if (!needed_runs.contains(run)) return swept.gone.insert(run), false;
    return swept.has_left_some = true;
  };
  for (const store::Note& note : store::read_notes(settings.dir, store::names_in(settings.dir)))
    is_partly_needed(note.checkpoint.job, note.checkpoint.run);
  std::set<std::string> bases;  // A delta is listed before its base.
  for (const store::ListedImage& image : images) {
    if (!is_partly_needed(image.manifest.job, image.manifest.run)) continue;
    if (!needed_times.contains(image.manifest.created_ns) && !bases.contains(store::name_of(image.path)) &&
        !is_users_copy(image)) {
      store::delete_files({image.path}).value();
    } else if (image.manifest.base) {
      bases.insert(image.manifest.base->name);
    }
  }
  // For `hkc clean` on their nodes.
  for (const std::string& run : swept.gone) Journal(settings.dir, settings.job).note_finish({run}).value();
  store::Removal(store::Folders::find(settings.dir, settings.local_dir, store::node_name(settings)),
                 swept.gone, {})
      .carry_out();
  return swept;
}

std::set<std::string> step_runs_of(const Settings& settings, const std::set<std::string>& runs) {
  std::set<std::string> found;
  if (runs.empty()) return found;
  for (const store::ListedImage& image : store::list_folder(settings.dir).value()) {
    if (runs.contains(image.manifest.run))
      found.insert(image.manifest.step_runs.begin(), image.manifest.step_runs.end());
  }
  return found;
}

}  // namespace hkc::jobs
