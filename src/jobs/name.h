// What a job is called, and where this process stands in it, as the launcher's environment tells.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace hkc::jobs {

// One of the processes that mpirun or srun started together.
struct Task {
  uint32_t rank = 0;
  uint32_t count = 1;
  std::string launch;  // The same for all of them, and another at the next start.
  bool launch_is_known = false;
};

// For a launcher that tells nothing by which to know one start from the next.
inline constexpr const char* kLaunchVariable = "_HKC_LAUNCH";

// As it was at the first call.
const Task& this_task();

// Holds HKC_JOB if `hkc run` made that up. Such a name is not for other commands that inherit it.
inline constexpr const char* kDerivedJobVariable = "_HKC_DERIVED_JOB";

// Holds the pid of a job's first process and the UUID of its run, which so lasts across an exec.
inline constexpr const char* kRunVariable = "_HKC_RUN";

// Names the file history in which a job's first process records from its start, if that folder exists.
inline constexpr const char* kStartHistoryVariable = "_HKC_START_HISTORY";

// `given`, or else a name made from the command, the folder in which it starts, the path of its input and
// Slurm's job id. The id of a Slurm array task is added to either.
std::string job_name(const std::string& given, const std::vector<std::string>& command,
                     const std::string& start_folder, const std::string& input = "");

// The name in the images of a program without MPI, of which a launcher may have started several copies.
std::string own_job_name(const std::string& job, const Task& task);

// The program's name, less what would trouble a shell or a terminal.
std::string plain_name(std::string_view name);
std::vector<std::string> own_command_line();
std::string host_name();

// "JOB/REQUEUES" under Slurm, and else empty.
std::string this_allocation();
// Whether `allocation` is an earlier one of this Slurm job.
bool is_before_a_requeue(const std::string& allocation);

// Empty if it is unset.
std::string environment_value(const char* name);

}  // namespace hkc::jobs
