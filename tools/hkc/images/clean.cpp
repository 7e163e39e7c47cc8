// hkc clean: deletes the checkpoints of jobs that have finished.
#include "src/base/directory.h"
#include "src/base/log.h"
#include "src/jobs/journal.h"
#include "src/jobs/saved/clearing.h"
#include "tools/cli/output.h"
#include "tools/hkc/commands.h"

namespace hkc::cli {
namespace {

int clean(const Arguments& arguments) {
  Settings settings = load_settings(setting_variables()).value();
  if (arguments.has("DIR")) settings.dir = arguments["DIR"];
  const store::Scope scope{arguments.has("--node-only"), arguments.has("--dry-run")};
  std::vector<std::string> jobs;
  for (const std::string& name : list_directory(settings.dir).value()) {
    const std::optional<std::string> job = jobs::Journal::job_of(name);
    if (job && (!arguments.has("--job") || *job == arguments["--job"])) jobs.push_back(*job);
  }
  const store::Removed removed =
      jobs::clear_ended_runs(settings, jobs::own_and_at_rest(settings, jobs), scope);
  if (arguments.has("--quiet")) return 0;
  for (const std::string& path : removed.paths) print_line(path);
  if (removed.paths.empty()) {
    log_info("{} holds no image of a finished job", settings.dir);
  } else {
    log_info("{} {}", scope.dry_run ? "would free" : "freed", format_bytes(removed.bytes));
  }
  return 0;
}

}  // namespace

Command clean_command() {
  return {"clean",
          "Delete the checkpoints of finished jobs, from a folder and from this node's storage",
          {{"DIR", "", "The folder; by default HKC_DIR"},
           {"--job", "NAME", "Only this job's"},
           {"--node-only", "", "Leave the images in the folder itself"},
           {"--dry-run", "", "Only list the files"},
           {"--quiet", "", "List nothing"}},
          clean};
}

}  // namespace hkc::cli
