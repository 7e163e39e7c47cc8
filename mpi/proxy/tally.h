// Adds up the ranks' votes, and keeps their deadlines.
//
// Each vote is one MPI_Iallreduce, so all proxies number the votes alike. When a vote's deadline passes, the
// proxy that waits tells all others its number. A proxy whose rank has not cast that vote then refuses in the
// rank's name, and keeps the sum. It gives that sum to the rank when the vote comes at last. So a rank's nth
// vote always gets the nth sum, however late it is.
#pragma once

#include <deque>

#include "mpi/proxy/broadcast.h"
#include "mpi/proxy/pump.h"
#include "src/group/group.h"

namespace hkc::mpi::proxy {

class Tally {
 public:
  struct Count {
    group::Vote sum;
    bool missed = false;  // The rank's vote came too late, and is not in the sum.
  };

  // On the MPI thread of every rank, as are the next two.
  explicit Tally(Pump& pump);
  void listen() { overdue_.listen(); }
  bool settled() const { return overdue_.settled(); }

  // For the thread that serves the rank.
  Count count(const group::Vote& vote, group::Deadline deadline);

 private:
  struct Ballot {
    uint64_t number = 0;
    group::Vote own;
    Count count;
    MPI_Request request = MPI_REQUEST_NULL;
  };

  Ballot& start(const group::Vote& vote);
  void refuse_if_late(uint64_t number);

  Pump& pump_;
  Broadcast overdue_;
  MPI_Comm communicator_ = MPI_COMM_NULL;
  MPI_Datatype vote_type_ = MPI_DATATYPE_NULL;
  MPI_Op vote_sum_ = MPI_OP_NULL;
  uint64_t started_ = 0;
  std::deque<Ballot> unclaimed_;  // Those whose sum the rank has not had, oldest first.
};

}  // namespace hkc::mpi::proxy
