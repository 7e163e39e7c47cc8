// Does what the rank's checkpoint thread asks for over the link, together with the other proxies.
#pragma once

#include <mutex>
#include <optional>

#include "mpi/proxy/peers.h"
#include "src/ranks/link.h"
#include "src/ranks/vote.h"
#include "src/store/levels/keeper.h"

namespace hkc::mpi::proxy {

class Coordinator {
 public:
  // On the MPI thread, as is hear_summonses().
  Coordinator(int socket, Pump& pump);
  void hear_summonses();

  // On a thread of its own. Returns, with the pump stopped, once all ranks have said `finish`.
  void serve();
  void tell_rank(ranks::Verb verb, std::string_view bytes = {});

 private:
  void attach(const ranks::Message& message);
  void spread_summons(uint64_t round);
  void summon_rank();
  ranks::Vote count(const ranks::Vote& vote);
  std::string hold(ranks::Vote vote);
  std::string exchange(std::string_view request);
  void finish();

  const int socket_;
  std::mutex sending_;
  Pump& pump_;
  MpiPeers peers_;
  std::optional<store::Keeper> keeper_;
  Wire* wire_ = nullptr;
  MPI_Datatype vote_type_ = MPI_DATATYPE_NULL;
  MPI_Op vote_sum_ = MPI_OP_NULL;
  uint64_t opened_ = 0;  // Rounds, by this rank.

  // The MPI thread's.
  uint64_t summoned_ = 0;       // The last round heard of.
  int64_t summonses_owed_ = 0;  // By other proxies, for those rounds.
};

}  // namespace hkc::mpi::proxy
