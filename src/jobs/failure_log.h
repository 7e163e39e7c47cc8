// The failure log: failures.jsonl in HKC_DIR, with one JSON object on each line. docs/reference/jobs.md has
// its keys.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "src/base/error.h"

namespace hkc::jobs {

enum class Cause { signal, exit, gpu_fault, refused, lost, host };

struct FailureRecord {
  std::string job;
  Cause cause = Cause::signal;
  std::string detail;
  std::optional<int> status;  // As a shell gives it.
  std::optional<uint64_t> from;
  std::optional<uint64_t> newest;
  double ran_s = 0;
  double since_failure_s = 0;
  std::string action;
  double wait_s = 0;
};

std::string failure_log_path(const std::string& folder);
Status log_failure(const std::string& folder, const FailureRecord& record);

struct FailureCount {
  unsigned failures = 0;
  double seconds = 0;  // Of running, before them.
};

// Of one job, or of all. A restart that was refused is no failure of the machine, and does not count.
Result<FailureCount> count_failures(const std::string& path, const std::string& job = "");

}  // namespace hkc::jobs
