// How a root finds and calls the processes below it that have a checkpoint thread.
#pragma once

#include <string>
#include <vector>

#include "src/control/client.h"

namespace hkc::checkpoint {

// Those of its own job, which use CUDA or hkc.h.
std::vector<control::Endpoint> find_members();
// The jobs below this process, such as MPI ranks. It passes requests on to them, and is not saved itself.
std::vector<control::Endpoint> find_jobs_below();

// Gives up on a member that is stopped, or that takes longer than a healthy one can.
Result<control::Reply> await_member(const control::Endpoint& member, const control::Call& call);
// "process 12 (python)".
std::string name_of_member(const control::Endpoint& member);

}  // namespace hkc::checkpoint
