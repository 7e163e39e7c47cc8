// Does what the rank's checkpoint thread asks for over the link, together with the other proxies.
#pragma once

#include <mutex>
#include <optional>

#include "mpi/proxy/peers.h"
#include "mpi/proxy/tally.h"
#include "src/ranks/proxy.h"
#include "src/store/levels/keeper.h"

namespace hkc::mpi::proxy {

class Coordinator {
 public:
  // On the MPI thread, as is listen().
  Coordinator(int socket, Pump& pump);
  void listen();

  // On a thread of its own. Returns, with the pump stopped, once all ranks have said `finish`.
  void serve();
  void tell_rank(ranks::Verb verb, std::string_view bytes = {}, int descriptor = -1);

 private:
  void attach(const ranks::Message& message);
  void introduce(uint32_t number);
  void summon_rank();
  void answer_vote(const ranks::Message& message);
  Tally::Count hold(group::Vote vote, group::Deadline deadline, std::string& backlog);
  std::string exchange(std::string_view request);
  void finish();

  const int socket_;
  std::mutex sending_;
  Pump& pump_;
  MpiPeers peers_;
  std::optional<store::Keeper> keeper_;
  Wire* wire_ = nullptr;
  std::vector<Host::Neighbour> neighbours_;
  Tally tally_;
  uint64_t opened_ = 0;  // Rounds, by this rank.

  // The MPI thread's.
  Broadcast summonses_;    // The numbers of the rounds that any rank has opened.
  uint64_t summoned_ = 0;  // The highest of them.
};

}  // namespace hkc::mpi::proxy
