#include "mpi/rank/objects/communicator.h"

#include <numeric>

#include "src/base/hash.h"

namespace hkc::mpi {
namespace {

int own_world_rank = -1;

}  // namespace

int own_place_in(const std::vector<int>& members) {
  const auto found = std::ranges::find(members, own_world_rank);
  return found == members.end() ? MPI_UNDEFINED : static_cast<int>(found - members.begin());
}

MPI_Group share_group(Members members) {
  return members->empty() ? MPI_GROUP_EMPTY : share(*new Group(std::move(members)));
}

int compare_members(const std::vector<int>& first, const std::vector<int>& second) {
  if (first == second) return MPI_IDENT;
  std::vector<int> sorted[] = {first, second};
  for (std::vector<int>& each : sorted) std::ranges::sort(each);
  return sorted[0] == sorted[1] ? MPI_SIMILAR : MPI_UNEQUAL;
}

uint64_t derive_context(uint64_t parent, uint64_t distinction) {
  const uint64_t both[] = {parent, distinction};
  return hash_bytes(both, sizeof both).low & ~uint64_t{1};
}

Communicator::Communicator(uint64_t own_context, Members own_group, Members remote_group)
    : Accountable(Kind::communicator),
      context(own_context),
      local(std::move(own_group)),
      remote(std::move(remote_group)),
      rank(own_place_in(*local)) {}

Team Communicator::everyone() const {
  if (!remote) return team();
  const bool first = local->front() < remote->front();
  std::vector<int> both = first ? *local : *remote;
  both.insert(both.end(), (first ? remote : local)->begin(), (first ? remote : local)->end());
  return {make_members(std::move(both)), first ? rank : rank + static_cast<int>(remote->size())};
}

Ref<Communicator> Communicator::make_child(uint64_t child_context, Members members, Members others) const {
  Ref<Communicator> child = new Communicator(child_context, std::move(members), std::move(others));
  child->errhandler = errhandler;
  return child->rank == MPI_UNDEFINED ? nullptr : child;
}

void predefine_communicators(int rank, int size) {
  own_world_rank = rank;
  std::vector<int> all(size);
  std::iota(all.begin(), all.end(), 0);
  const auto define = [](MPI_Comm symbol, const char* name, uint64_t context, std::vector<int> members) {
    auto* made = new Communicator(context, make_members(std::move(members)));
    made->name = name;
    made->errhandler = &object(MPI_ERRORS_ARE_FATAL);
    made->predefine(symbol);
  };
  define(MPI_COMM_WORLD, "MPI_COMM_WORLD", 0, std::move(all));
  define(MPI_COMM_SELF, "MPI_COMM_SELF", 2, {rank});
}

}  // namespace hkc::mpi
