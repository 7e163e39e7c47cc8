// Bringing the job's System V objects back. Everything here fails by fail().
//
// They outlive a crash, so on the same machine the dead run's objects are still there. One that the image has
// is used again, with its old contents. One that the job made later is removed, as its files would be.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "src/host/restart/restoring.h"

namespace hkc::host::files {

// Whether no key is in the way. Returns a line for each object that a restart would overwrite or remove.
std::vector<std::string> check_ipc(const Restoring& restoring, Liveness run);

// Drops the entries of objects that have gone, such as a segment that was marked for removal.
void tidy_ipc_registries();

class RestoredIpc {
 public:
  // The caller must have the new job's mark.
  void make(const Restoring& restoring, Liveness run);
  // Where this process has attached the segment that had that id at the checkpoint.
  std::span<char> segment(uint64_t id) const;

 private:
  std::map<uint64_t, std::span<char>> segments_;
};

}  // namespace hkc::host::files
