// hkc-restart's command line.
#pragma once

#include <set>
#include <string>

#include "src/host/restart/restorer.h"
#include "src/image/reader.h"
#include "src/jobs/invocation.h"
#include "src/store/recovery/recover.h"

namespace hkc::restore {

// The checkpoint that a task of a script's step is to go on from.
struct TaskImage {
  uint64_t created_ns = 0;
  bool is_set = false;
};
// Nothing unless hkc-task has started this process.
std::optional<TaskImage> task_image();

struct Options {
  std::string target;
  bool check = false;
  bool any_owner = false;
  bool here = false;
  host::files::RestoreOptions files;
  std::string run;  // Empty: any.
  std::set<uint64_t> skipped;
  std::vector<std::string> environment;  // NAME=VALUE.
  std::optional<jobs::Claimant> claimant;

  // The checkpoints that these options allow. Valid while they are.
  store::RecoveryOptions wanted() const;
  // fail()s if the image is not the claimant's, and warns if the job's programs have changed.
  void check_job(const image::Reader& image) const;
  // `files`, and a map for the job's folder if that has moved with the image.
  host::files::RestoreOptions files_for(const image::Reader& image) const;
};

// fail()s on wrong usage, and exits after --help and its like.
Options parse_options(int argc, char** argv);

}  // namespace hkc::restore
