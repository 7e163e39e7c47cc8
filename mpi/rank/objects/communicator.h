// Groups and communicators. The proxy knows of neither: a packet carries its communicator's context.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "mpi/rank/objects/attributes.h"

namespace hkc::mpi {

// Ranks in MPI_COMM_WORLD.
using Members = std::shared_ptr<const std::vector<int>>;

inline Members make_members(std::vector<int> ranks) {
  return std::make_shared<const std::vector<int>>(std::move(ranks));
}

// MPI_UNDEFINED if this process is no member.
int own_place_in(const std::vector<int>& members);

struct Group final : Object {
  using Handle = MPI_Group;
  explicit Group(Members given) : Object(Kind::group), members(std::move(given)) {}

  const Members members;
};

inline Group& object(MPI_Group handle) { return resolve<Group>(handle, Kind::group, MPI_ERR_GROUP); }

MPI_Group share_group(Members members);
// MPI_IDENT, MPI_SIMILAR or MPI_UNEQUAL.
int compare_members(const std::vector<int>& first, const std::vector<int>& second);

struct Topology {
  int kind = MPI_UNDEFINED;
  std::vector<int> sources;  // Of neighbourhood collectives, as are the destinations.
  std::vector<int> destinations;

  std::vector<int> dimensions;  // MPI_CART.
  std::vector<int> periods;
  std::vector<int> index;  // MPI_GRAPH.
  std::vector<int> edges;
  bool weighted = false;  // MPI_DIST_GRAPH.
  std::vector<int> source_weights;
  std::vector<int> destination_weights;
};

// Those who take part in one algorithm.
struct Team {
  Members members;
  int me = 0;

  int size() const { return static_cast<int>(members->size()); }
  // Counts round and round.
  int at(int place) const { return (*members)[(place % size() + size()) % size()]; }
};

// All members derive a new communicator's context alike from its parent's, so they need not agree on one by
// talking. Its lowest bit is clear, and set in the packets of collectives.
uint64_t derive_context(uint64_t parent, uint64_t distinction);

struct Communicator final : Accountable {
  using Handle = MPI_Comm;
  Communicator(uint64_t own_context, Members own_group, Members remote_group = {});

  int size() const { return static_cast<int>(local->size()); }
  // Those whom a rank in a call refers to.
  const std::vector<int>& peers() const { return remote ? *remote : *local; }
  int world_rank_of(int peer, int code = MPI_ERR_RANK) const {
    require(static_cast<size_t>(peer) < peers().size(), code, "the rank is not in the communicator");
    return peers()[peer];
  }
  Team team() const { return {local, rank}; }
  // Both groups of an intercommunicator, in an order that both agree on.
  Team everyone() const;
  // For a call that every member makes.
  uint64_t next_context() { return derive_context(context, ++children); }
  // The tag of a collective. Members start them in the same order, so the count tells them apart.
  int next_collective() { return static_cast<int>(collectives++ & INT32_MAX); }
  // With this one's error handler. Null if this process is not among `members`.
  Ref<Communicator> make_child(uint64_t child_context, Members members, Members others = {}) const;

  const uint64_t context;
  const Members local;
  const Members remote;  // Of an intercommunicator.
  int rank = 0;
  uint32_t collectives = 0;  // Started so far.
  uint64_t children = 0;
  struct {
    uint32_t facts = 0;  // See messages/hand_over.cpp.
    uint32_t candidates = 0;
  } hand_over;
  std::map<uint64_t, uint64_t> children_by_group;  // From MPI_Comm_create_group.
  Topology topology;
  std::string name;
  Info::Entries hints;
  Attributes attributes;
};

inline Communicator& object(MPI_Comm handle) {
  require(object_at(MPI_COMM_WORLD) != nullptr, MPI_ERR_OTHER,
          "called before MPI_Init or after MPI_Finalize");
  return resolve<Communicator>(handle, Kind::communicator, MPI_ERR_COMM);
}

inline Communicator& intracommunicator(MPI_Comm handle) {
  require(!object(handle).remote, MPI_ERR_COMM, "this call takes no intercommunicator");
  return object(handle);
}

inline MPI_Comm share_or_null(const Ref<Communicator>& made) { return made ? share(*made) : MPI_COMM_NULL; }

void predefine_communicators(int rank, int size);

}  // namespace hkc::mpi
