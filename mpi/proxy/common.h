// What all parts of the proxy share in their use of MPI.
#pragma once

#include <mpi.h>

#include <span>

namespace hkc::mpi::proxy {

// Tags on MPI_COMM_WORLD, which the app never sees. Packets take turns with the first two, so that those sent
// after a drain can't be taken for ones sent before it.
enum Tag : int {
  kEvenPackets,
  kOddPackets,
  kSummonsTag,
  kFileTag,
  kMeetingTag,
  kOverdueTag,
  kArrivalTag,
  kStartTag,
  kTeamTag
};

inline bool all_complete(std::span<MPI_Request> requests) {
  int complete = 0;
  MPI_Testall(requests.size(), requests.data(), &complete, MPI_STATUSES_IGNORE);
  return complete != 0;
}

}  // namespace hkc::mpi::proxy
