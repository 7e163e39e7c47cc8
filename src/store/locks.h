// Run locks. A process with output files holds a shared lock on ".<run>.alive" in HKC_DIR, so that a restart
// can tell whether the run is still alive before it cuts those files back. src/host takes the locks.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>

#include "src/base/file.h"

namespace hkc::store {

// Each rank has a lock of its own. Otherwise a restarted rank would take its peers for the old job.
std::string run_lock_path(const std::string& folder, const std::string& run,
                          std::optional<uint32_t> rank = std::nullopt);

// The run that a lock of this name belongs to, or else empty.
std::string run_of_lock(const std::string& name);

// The lock by which the flushes of a run take turns, in a node's folder.
std::string flush_lock_path(const std::string& node_folder, const std::string& run);

// Every process that has a checkpoint marks its run as present in HKC_DIR, for as long as the result is open.
// The mark is a lock on one byte of the folder itself, so it leaves no file behind, but a network file system
// may show it only on this machine. Where folders can't be locked, no run is present.
Fd mark_run_present(const std::string& folder, const std::string& run);
void unmark_run(int mark);
bool is_run_present(const std::string& folder, const std::string& run);

// Removes the locks of runs without MPI that are dead, and that have neither an image nor a note in `folder`.
// Returns those runs.
std::set<std::string> remove_stale_locks(const std::string& folder);

}  // namespace hkc::store
