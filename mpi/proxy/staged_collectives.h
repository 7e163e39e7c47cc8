// Carries out the collectives that ranks hand over, with Open MPI's blocking calls. For the MPI thread.
//
// Such a call can't be saved half-way, so it must never wait for a rank. The proxies therefore meet first:
// word that a rank has staged its part goes up a tree, and the top member then tells all to start. From there
// on the call needs only proxies, and a checkpoint lets it finish. Before that, the rank's stage is all the
// state there is, so a checkpoint waits for nothing, and the proxies meet afresh after it or after a restart.
#pragma once

#include <mpi.h>

#include <map>
#include <vector>

#include "mpi/proxy/host.h"

namespace hkc::mpi::proxy {

class StagedCollectives {
 public:
  // `stage` is null if the rank has none.
  StagedCollectives(Wire& wire, Stage* stage, const Host& host) : wire_(wire), stage_(stage), host_(host) {}

  bool has_new() const { return step_ == Step::idle && wire_.staged; }
  // Says whether anything moved. While `stopped`, it only joins a collective that has been started elsewhere.
  bool turn(bool stopped);

  // The sum over all proxies is the number of those that have been told to start, and have not finished.
  int64_t balance() const { return balance_; }
  // Every proxy calls this in each drain, once that sum is 0. Otherwise a proxy that a checkpoint has
  // released could start, and be stuck waiting for one that it still holds.
  void forget_rendezvous();

 private:
  enum class Step { idle, awaiting_children, awaiting_start };

  struct Word {
    uint64_t drains = 0;
    // Whether all members have room to keep the communicator, if they have to make one.
    uint64_t keep_communicator = 0;
  };

  bool have_children_arrived();
  void tell(int place, int tag) const;
  bool hear(int place, int tag, Word& word) const;
  void run();

  Wire& wire_;
  Stage* const stage_;
  const Host& host_;
  Step step_ = Step::idle;
  int next_child_ = 0;
  Word word_;
  int64_t balance_ = 0;
  std::map<std::vector<int>, MPI_Comm> communicators_;  // By members. All of them have it, or none.
};

}  // namespace hkc::mpi::proxy
