// Run locks. A process with output files holds a shared lock on ".<run>.alive" in HKC_DIR, so that a restart
// can tell whether the run is still alive before it cuts those files back. src/host takes the locks.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>

namespace hkc::store {

// Each rank has a lock of its own. Otherwise a restarted rank would take its peers for the old job.
std::string run_lock_path(const std::string& folder, const std::string& run,
                          std::optional<uint32_t> rank = std::nullopt);

// Removes the locks of runs without MPI that are dead, and that have neither an image nor a note in `folder`.
// Returns those runs.
std::set<std::string> remove_stale_locks(const std::string& folder);

}  // namespace hkc::store
