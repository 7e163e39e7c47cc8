// Shares the energy that the GPUs have used among the work that ran on them.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "src/audit/launch_graph.h"
#include "src/base/error.h"

namespace hkc::audit {

// Between two readings the power is taken to be constant.
struct Reading {
  uint64_t time = 0;  // In nanoseconds of CLOCK_MONOTONIC.
  double joules = 0;  // Since some fixed moment.
};

struct EnergyLog {
  std::map<std::string, std::vector<Reading>> gpus;  // By UUID, as 32 hex digits.
  uint64_t start = 0;                                // This and the next are the program's.
  uint64_t end = 0;
};

// Of the GPUs that the program has used, together.
struct Energy {
  double joules = 0;                 // From the program's start to its end.
  double work_watts = 0;             // The mean from the start of the first work to the end of the last.
  std::optional<double> idle_watts;  // The mean between those readings that have no work between them.
  std::map<std::string, std::vector<Reading>> readings;
};

// Also sets Node::joules: at each moment, the nodes that run on a GPU get equal shares of its power.
Result<Energy> share_energy(const EnergyLog& log, std::vector<LaunchGraph>& graphs);

}  // namespace hkc::audit
