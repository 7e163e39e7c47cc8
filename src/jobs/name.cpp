#include "src/jobs/name.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdlib>

#include "src/base/file.h"
#include "src/base/hash.h"
#include "src/base/process/launcher.h"
#include "src/base/settings/values.h"

namespace hkc::jobs {
namespace {

std::string short_hash(std::string_view text) { return hash_bytes(text).hex().substr(0, 8); }

Task read_task() {
  std::string launch;
  for (const char* name :
       {"OMPI_MCA_orte_precondition_transports", "PMIX_NAMESPACE", "SLURM_STEP_ID", kLaunchVariable})
    launch += environment_value(name);
  const bool known = !launch.empty();
  for (const char* name : {"SLURM_JOB_ID", "SLURM_RESTART_COUNT"}) launch += '\n' + environment_value(name);
  const LauncherPlace place = launcher_place().value_or(LauncherPlace{0, 1});
  return {place.rank, place.size, short_hash(launch), known};
}

}  // namespace

std::string environment_value(const char* name) {
  const char* value = getenv(name);
  return value ? value : "";
}

const Task& this_task() {
  static const Task& task = *new Task(read_task());
  return task;
}

std::string job_name(const std::string& given, const std::vector<std::string>& command,
                     const std::string& start_folder, const std::string& input) {
  constexpr size_t kLongestProgram = 32;
  std::string name = given;
  if (name.empty()) {
    std::string identity = start_folder;
    for (const std::string& word : command) identity += '\0' + word;
    if (!input.empty()) identity = input + '\0' + identity;
    const std::string program = command.empty() ? "" : command[0].substr(command[0].rfind('/') + 1);
    name = plain_name(program).substr(0, kLongestProgram) + "-" + short_hash(identity);
    // An array task's own job id is only drawn when it starts.
    std::optional<unsigned> id = parse_count(environment_value("SLURM_ARRAY_JOB_ID"));
    if (!id) id = parse_count(environment_value("SLURM_JOB_ID"));
    if (id) name += fmt::format("-job{}", *id);
  }
  if (const std::optional<unsigned> task = parse_count(environment_value("SLURM_ARRAY_TASK_ID"))) {
    if (const std::string suffix = fmt::format("+task{}", *task); !name.ends_with(suffix)) name += suffix;
  }
  return name;
}

std::string own_job_name(const std::string& job, const Task& task) {
  return job.empty() || task.count == 1 ? job : fmt::format("{}+rank{}", job, task.rank);
}

std::string plain_name(std::string_view name) {
  constexpr size_t kLongest = 64;
  std::string plain(name.substr(0, kLongest));
  constexpr std::string_view kAllowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._+-";
  std::ranges::replace_if(plain, [&](char c) { return kAllowed.find(c) == std::string_view::npos; }, '_');
  if (plain.starts_with('.') || plain.starts_with('-')) plain[0] = '_';
  return plain.empty() ? "app" : plain;
}

std::vector<std::string> own_command_line() {
  const Result<std::string> text = read_file("/proc/self/cmdline");
  std::vector<std::string> words;
  for (size_t start = 0; text && start < text->size(); start += words.back().size() + 1) {
    words.emplace_back(text->c_str() + start);
  }
  return words;
}

std::string this_allocation() {
  const std::string id = environment_value("SLURM_JOB_ID");
  return id.empty() ? "" : plain_name(id) + "/" + plain_name("0" + environment_value("SLURM_RESTART_COUNT"));
}

bool is_before_a_requeue(const std::string& allocation) {
  const std::string now = this_allocation();
  return !now.empty() && allocation != now && allocation.starts_with(now.substr(0, now.find('/') + 1));
}

std::string host_name() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

}  // namespace hkc::jobs
