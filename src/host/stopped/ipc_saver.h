// Saving the job's System V objects: those in its registry (ipc/registry.h), and the segments that it maps.
#pragma once

#include <span>
#include <vector>

#include "src/base/error.h"
#include "src/host/records/files.h"
#include "src/host/stopped/descriptors/late_steps.h"
#include "src/sys/mapped_vector.h"

namespace hkc::host::files {

struct IpcSaving {
  // The kernel's id for each mapping of a segment, in any process of the job.
  std::span<const int> attached;
  // Then the caller is a clone of the root, and its own mappings are not among those.
  bool in_collector = false;
  sys::MappedVector<char>& blobs;
  uint64_t free_memory = 0;
};

// Once for the whole job.
Result<std::vector<IpcObject>> save_ipc(const IpcSaving& saving);
// In each of its processes.
Status note_ipc_usage(LateSteps& late);

// What can be said while the job runs.
std::vector<Error> ipc_blockers();

}  // namespace hkc::host::files
