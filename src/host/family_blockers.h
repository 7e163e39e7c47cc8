// The other processes of a job, as /proc shows them while they run.
#pragma once

#include <sys/types.h>

#include <set>
#include <string>
#include <vector>

#include "src/base/error.h"
#include "src/host/stopped/common/family.h"

namespace hkc::host {

struct Relative {
  enum class Standing {
    member,
    ended,
    left_out,  // An expendable helper, or a descendant of one.
    own_job,  // The root of another job, as under a nested `hkc run`, or an MPI rank. Its descendants are not
              // listed.
  };

  pid_t pid = 0;
  unsigned depth = 0;  // 1 for a child of the caller's, and 0 for an orphan.
  Standing standing = Standing::member;
  ProcessFacts facts;
};

// Each parent is followed by its descendants.
std::vector<Relative> list_relatives();

// Why those would refuse a checkpoint now. Only a checkpoint sees all: this misses a device, and a pipe
// that leads out of the job. `shared` gets the links of their pipes, as in "pipe:[7]".
std::vector<Error> family_blockers(const std::vector<Relative>& relatives, std::set<std::string>& shared);

}  // namespace hkc::host
