// The two halves of `hkc run`: run.cpp becomes the program, and resume.cpp stays as its parent.
#pragma once

#include <string>
#include <vector>

#include "src/base/settings/settings.h"
#include "src/jobs/invocation.h"
#include "tools/cli/command.h"

namespace hkc::cli {

// Holds the name of a job whose lock an `hkc run` above this process has taken.
inline constexpr const char* kClaimedJobVariable = "_HKC_CLAIMED_JOB";

// For a switch, which may be given as --resume=no.
bool is_on(const Arguments& arguments, const std::string& flag);

// All of these fail() on an error.

struct NamedJob {
  Settings settings;
  jobs::Claimant claimant;
};

// Puts the flags, the folder, the job's name and command, and the software device into the environment.
NamedJob export_settings(const Arguments& arguments, std::vector<jobs::Move> maps = {},
                         bool has_launcher = false);
[[noreturn]] void become_program(const std::vector<std::string>& command);
[[noreturn]] void execute(const std::string& path, const std::vector<std::string>& command);

// For --resume, --supervise and --fresh.
[[noreturn]] void run_as_job(Arguments arguments);

}  // namespace hkc::cli
