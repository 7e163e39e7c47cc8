#include "src/jobs/launch/resume_point.h"

#include "src/base/directory.h"
#include "src/image/format.h"
#include "src/jobs/saved/ownership.h"
#include "src/store/histories.h"
#include "src/store/recovery/recover.h"

namespace hkc::jobs {
namespace {

// Images that don't open can't say whose they are. Ones that are gone were deleted on purpose.
void refuse_if_images_remain(const Settings& settings, const SavedRun& saved) {
  for (const std::string& name : list_directory(settings.dir).value()) {
    if (!name.starts_with(saved.stem) || !name.ends_with(image::kExtension)) continue;
    fail(error("the job {} has not finished, but none of its checkpoints can be read", settings.job)
             .advise(fmt::format("see 'hkc list {}'; to start afresh, delete {}*{} there", settings.dir,
                                 saved.stem, image::kExtension)));
  }
}

}  // namespace

store::Catalog& catalog() {
  static store::Catalog seen;
  return seen;
}

Status check_claim(const Claimant& claimant, const store::Checkpoint& checkpoint, const Settings& settings,
                   const Task& task) {
  const auto folders = store::Folders::find(settings.dir, settings.local_dir, store::node_name(settings));
  for (const std::string& folder : {folders.shared, folders.has_local() ? folders.local : ""}) {
    for (const std::string& name : store::names_in(folder)) {
      const std::optional<store::ImageName> parsed = store::ImageName::parse(name);
      if (!parsed || parsed->sequence != checkpoint.sequence || parsed->rank.value_or(task.rank) != task.rank)
        continue;
      const std::string path = folder + "/" + name;
      if (const auto entry = catalog().describe(path); !entry || entry->checkpoint != checkpoint) continue;
      const auto reader = image::Reader::open(path, {.any_owner = true});
      if (reader) return check_claim(claimant, *reader);
    }
  }
  return {};
}

const SavedRun* last_saved_run(const Settings& settings, const Task& task, const History& history) {
  auto found = history.last_saved.find(own_job_name(settings.job, task));
  if (found == history.last_saved.end()) found = history.last_saved.find(settings.job);
  return found == history.last_saved.end() ? nullptr : &found->second;
}

std::vector<std::string> ResumePoint::restart_arguments(const Settings& settings,
                                                        const host::files::RestoreOptions& files,
                                                        const Claimant& claimant) const {
  std::vector<std::string> arguments{"--run=" + checkpoint.run, "--here", "--for=" + claimant.to_text(),
                                     fmt::format("--files={}", name_of(files.policy))};
  const auto as_path = [](const std::string& path) { return path.empty() ? "/" : path; };
  for (const host::files::PathMap& map : files.maps)
    arguments.push_back(fmt::format("--map={}={}", as_path(map.from), as_path(map.to)));
  for (const uint64_t sequence : passed_over) arguments.push_back(fmt::format("--skip={}", sequence));
  arguments.push_back(settings.dir);
  return arguments;
}

std::optional<store::Checkpoint> newest_of_job(const Settings& settings, const Task& task) {
  const std::string own = own_job_name(settings.job, task);
  const auto is_ours = [&](const store::Checkpoint& each) {
    return each.job == (each.is_set() ? settings.job : own);
  };
  return store::newest_checkpoint(settings, settings.dir,
                                  {.accept = is_ours, .this_node = false, .catalog = &catalog()})
      .value();
}

std::optional<store::Checkpoint> newest_of_run(const Settings& settings, const std::string& run,
                                               const std::set<uint64_t>& passed_over) {
  const auto is_left = [&](const store::Checkpoint& each) {
    return each.run == run && !passed_over.contains(each.sequence);
  };
  return store::newest_checkpoint(settings, settings.dir,
                                  {.accept = is_left, .this_node = false, .catalog = &catalog()})
      .value();
}

std::optional<uint64_t> oldest_checkpoint_ns(const Settings& settings, const Task& task) {
  std::optional<uint64_t> oldest;
  const Status listed = attempt([&] {
    const std::optional<store::Checkpoint> newest = newest_of_job(settings, task);
    if (!newest) return;
    const auto folders = store::Folders::find(settings.dir, settings.local_dir, store::node_name(settings));
    for (const store::Checkpoint& each : store::known_checkpoints(folders)) {
      if (each.run == newest->run) oldest = std::min(oldest.value_or(UINT64_MAX), each.created_ns);
    }
  });
  return listed ? oldest : std::nullopt;
}

std::optional<ResumePoint> find_resume_point(const Settings& settings, const Task& task,
                                             const History& history) {
  const std::optional<store::Checkpoint> newest = newest_of_job(settings, task);
  if (!newest || history.is_over(newest->run)) {
    const SavedRun* saved = last_saved_run(settings, task, history);
    if (saved && !history.is_over(saved->run) && !newest_of_run(settings, saved->run, {}))
      refuse_if_images_remain(settings, *saved);
    return std::nullopt;
  }
  // The script's checkpoint would take back the files of a program that then goes on from its snapshot.
  if (newest->created_ns / 1'000'000 < history.snapshot_under_script_ms) return std::nullopt;
  std::set<uint64_t> abandoned;
  for (const auto& [run, sequence] : history.abandoned) {
    if (run == newest->run) abandoned.insert(sequence);
  }
  // Even a doubtful checkpoint is better than a fresh start, which would overwrite the job's output.
  const std::optional<store::Checkpoint> trusted = newest_of_run(settings, newest->run, abandoned);
  return trusted ? ResumePoint{*trusted, std::move(abandoned)} : ResumePoint{*newest};
}

}  // namespace hkc::jobs
