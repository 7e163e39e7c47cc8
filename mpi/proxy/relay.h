// Carries packets between the wire and the other proxies, and never looks inside one. For the MPI thread.
#pragma once

#include <mpi.h>

#include <array>
#include <chrono>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "mpi/proxy/common.h"
#include "mpi/proxy/host.h"
#include "mpi/proxy/staged_collectives.h"
#include "mpi/wire.h"

namespace hkc::mpi::proxy {

class Relay {
 public:
  // `backlog` is from an earlier proxy's backlog().
  Relay(Wire& wire, Stage* stage, const Host& host, std::string_view backlog);

  // Says whether anything moved.
  bool turn();
  bool has_unsent() const {
    return !stopped_ && (cursor_ != wire_.outbound.written || collectives_.has_new());
  }
  bool in_flight() const { return !sends_.empty() || !arrivals_.empty(); }

  // The steps of a hold, in their order.
  void stop_sending() { stopped_ = true; }
  // Every rank calls this until it is true. Then no packet is under way, and the wire is left alone.
  bool drain();
  // The records that the wire had no room for.
  std::string backlog() const;
  void resume();

 private:
  enum class Drain { none, marking, meeting, landing, done };

  struct Sent {
    MPI_Request request;
    uint64_t end;
  };
  struct Arrival {
    MPI_Request request = MPI_REQUEST_NULL;
    uint64_t end = 0;  // In the ring. If 0, it is in `spilled` instead.
    int32_t peer = 0;
    std::vector<char> spilled;
  };

  void start_meeting();
  bool send();
  void take_call(Record& record);
  bool meet_for_call();
  bool answer_call();
  bool free_sent();
  bool receive();
  bool may_receive();
  bool deliver();
  void spill(int32_t peer, std::string_view bytes);

  Wire& wire_;
  const Host& host_;
  uint64_t cursor_;  // The next outbound record.
  RingWriter inbound_;
  StagedCollectives collectives_;
  std::deque<Sent> sends_;
  std::deque<Arrival> arrivals_;  // Those in the ring come first.
  std::string call_;
  std::optional<CallEnding> ending_;  // Once the call is whole.
  int meeting_distance_ = 0;
  uint64_t others_file_ = 0;
  std::array<MPI_Request, 2> meeting_{MPI_REQUEST_NULL, MPI_REQUEST_NULL};
  std::chrono::steady_clock::time_point full_since_;

  int tag_ = kEvenPackets;
  bool stopped_ = false;
  std::vector<bool> sent_to_;  // Since the last drain.
  Drain drain_ = Drain::none;
  std::vector<MPI_Request> drain_requests_;
  int64_t unfinished_ = 0;  // The sum of all proxies' balance of collectives.
};

}  // namespace hkc::mpi::proxy
