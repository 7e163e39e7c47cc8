// MPI's messages in a checkpoint. While they are held, none is under way: each lies in a rank's wire, which
// is ordinary shared memory and so gets saved, or in a rank's backlog, for which the wire had no room.
#pragma once

#include <string>

#include "src/checkpoint/mpi/rank.h"
#include "src/checkpoint/participant.h"

namespace hkc::checkpoint {

class MpiMessages final : public Participant {
 public:
  explicit MpiMessages(MpiRank& rank) : rank_(rank) {}

  std::vector<Error> blockers() const override;
  void quiesce(Draft& draft) override;
  // The network is the proxy's, so the process has nothing to give up.
  void detach(Draft&) override {}
  void attach(Draft& draft) override;
  void resume(Draft& draft) override;

 private:
  MpiRank& rank_;
  bool closed_ = false;
  bool held_ = false;
  std::string backlog_;  // The proxy keeps its own copy. This one is for the proxy that a restart makes.
};

}  // namespace hkc::checkpoint
