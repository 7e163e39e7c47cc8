// What the journals of an audit add up to.
#pragma once

#include <cstdint>
#include <istream>
#include <string>
#include <vector>

#include "src/audit/energy.h"
#include "src/audit/launch_graph.h"

namespace hkc::audit {

// One kernel, run in one way.
struct KernelReport {
  std::string name;    // The app's, mangled.
  std::string freeze;  // "inflight", "cta" or "drain".
  std::string reason;
  uint64_t launches = 0;
  uint64_t unseen = 0;  // Launches that got past the hooks.
  uint64_t total_ns = 0;
  uint64_t longest_ns = 0;
  uint64_t wait_ns = 0;  // The longest that a checkpoint would have waited for it.
  double joules = 0;
  size_t id = 0;  // Stays when the rows are sorted.
};

struct Report {
  unsigned processes = 0;
  bool timed = false;                 // By CUPTI or by events.
  bool has_cupti = false;             // It ran in some process, so what got past the hooks is known.
  std::vector<KernelReport> kernels;  // Those that took longest first.
  uint64_t unseen_allocations = 0;
  uint64_t unseen_bytes = 0;
  std::vector<std::string> gaps;    // Why this may not be all.
  std::vector<LaunchGraph> graphs;  // One for each process that has timed work.
  Result<Energy> energy = Error{};  // Or why it is not known.

  uint64_t unseen_launches() const;
  // Null if nothing would hold a checkpoint up.
  const KernelReport* worst() const;

  // fail()s on a line that it can't read.
  void add_journal(std::istream& journal);
  // After all journals, since processes may share a GPU.
  void add_energy(const EnergyLog& log);
};

}  // namespace hkc::audit
