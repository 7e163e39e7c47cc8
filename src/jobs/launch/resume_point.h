// Which checkpoint a job goes on from.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "src/base/settings/settings.h"
#include "src/host/restart/restoring.h"
#include "src/jobs/invocation.h"
#include "src/jobs/journal.h"
#include "src/jobs/name.h"
#include "src/store/recovery/catalog.h"
#include "src/store/sets.h"

namespace hkc::jobs {

struct ResumePoint {
  store::Checkpoint checkpoint;
  std::set<uint64_t> passed_over;

  // hkc-restart still goes further back by itself if that checkpoint is damaged or lost.
  std::vector<std::string> restart_arguments(const Settings& settings,
                                             const host::files::RestoreOptions& files,
                                             const Claimant& claimant) const;
};

// The images that this process has looked at.
store::Catalog& catalog();

// An error if this task's image of `checkpoint` is of another command. If that image lies on another node,
// only hkc-restart can tell.
Status check_claim(const Claimant& claimant, const store::Checkpoint& checkpoint, const Settings& settings,
                   const Task& task);

// All fail() if the folder can't be read.
std::optional<store::Checkpoint> newest_of_job(const Settings& settings, const Task& task);
std::optional<store::Checkpoint> newest_of_run(const Settings& settings, const std::string& run,
                                               const std::set<uint64_t>& passed_over);

// When the oldest checkpoint of the job's newest run was asked for. Nothing if there is none, or on an error.
std::optional<uint64_t> oldest_checkpoint_ns(const Settings& settings, const Task& task);

const SavedRun* last_saved_run(const Settings& settings, const Task& task, const History& history);

// Nothing means a fresh start. Only the job's newest run counts, unless it has finished. Ranks all get the
// same answer without a word between them, since it can't change before every one of them has started.
std::optional<ResumePoint> find_resume_point(const Settings& settings, const Task& task,
                                             const History& history);

}  // namespace hkc::jobs
