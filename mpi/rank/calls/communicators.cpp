// Making communicators, and asking about them.
#include "mpi/rank/messages/algorithms.h"
#include "src/base/hash.h"

namespace hkc::mpi {
namespace {

struct Choice {
  int64_t colour;
  int64_t key;
};

Ref<Communicator> split(Communicator& parent, Choice mine) {
  const uint64_t context = parent.next_context();
  const Team everyone = parent.everyone();
  const std::vector<Choice> all = algorithms::collect(parent, everyone, mine);
  if (mine.colour == MPI_UNDEFINED) return {};
  const int first_local = everyone.me - parent.rank;
  std::multimap<int64_t, int> by_key[2];  // Local, remote.
  for (int place = 0; place < everyone.size(); ++place) {
    const bool remote = place < first_local || place >= first_local + parent.size();
    if (all[place].colour == mine.colour) by_key[remote].emplace(all[place].key, everyone.at(place));
  }
  Members groups[2];
  for (const int side : {0, 1}) {
    std::vector<int> members;
    for (const auto& [key, member] : by_key[side]) members.push_back(member);
    if (!members.empty()) groups[side] = make_members(std::move(members));
  }
  return parent.remote && !groups[1] ? nullptr : parent.make_child(context, groups[0], groups[1]);
}

Communicator& duplicate(MPI_Comm comm, MPI_Comm* made) {
  Communicator& parent = object(comm);
  const Ref<Communicator> child = parent.make_child(parent.next_context(), parent.local, parent.remote);
  child->topology = parent.topology;
  child->attributes.inherit(comm, parent.attributes);
  *made = share(*child);
  return *child;
}

}  // namespace

void api::Comm_rank(MPI_Comm comm, int* rank) { *rank = object(comm).rank; }
void api::Comm_size(MPI_Comm comm, int* size) { *size = object(comm).size(); }
void api::Comm_group(MPI_Comm comm, MPI_Group* group) { *group = share_group(object(comm).local); }
void api::Comm_test_inter(MPI_Comm comm, int* flag) { *flag = object(comm).remote != nullptr; }
void api::Comm_get_parent(MPI_Comm* parent) { *parent = MPI_COMM_NULL; }

void api::Comm_remote_size(MPI_Comm comm, int* size) {
  *size = object(comm).remote ? static_cast<int>(object(comm).remote->size()) : 0;
}

void api::Comm_remote_group(MPI_Comm comm, MPI_Group* group) {
  require(object(comm).remote != nullptr, MPI_ERR_COMM, "that is no intercommunicator");
  *group = share_group(object(comm).remote);
}

void api::Comm_compare(MPI_Comm first, MPI_Comm second, int* result) {
  const Communicator& one = object(first);
  const Communicator& other = object(second);
  const int worse =
      std::max(compare_members(*one.local, *other.local), compare_members(one.peers(), other.peers()));
  *result = first == second ? MPI_IDENT : std::max<int>(worse, MPI_CONGRUENT);
}

void api::Comm_dup(MPI_Comm comm, MPI_Comm* made) { duplicate(comm, made).hints = object(comm).hints; }
void api::Comm_dup_with_info(MPI_Comm comm, MPI_Info info, MPI_Comm* made) {
  duplicate(comm, made);
  if (info != MPI_INFO_NULL) Comm_set_info(*made, info);
}

void api::Comm_idup(MPI_Comm comm, MPI_Comm* made, MPI_Request* request) {
  Comm_dup(comm, made);
  *request = finished(kEmptyStatus);
}

void api::Comm_split(MPI_Comm comm, int colour, int key, MPI_Comm* made) {
  require(colour >= 0 || colour == MPI_UNDEFINED, MPI_ERR_ARG, "the colour is negative");
  *made = share_or_null(split(object(comm), {colour, key}));
}

void api::Comm_split_type(MPI_Comm comm, int type, int key, MPI_Info, MPI_Comm* made) {
  require(type == MPI_COMM_TYPE_SHARED || type == OMPI_COMM_TYPE_HOST || type == MPI_UNDEFINED,
          MPI_ERR_UNSUPPORTED_OPERATION, "hkc supports no split type but MPI_COMM_TYPE_SHARED");
  char host[MPI_MAX_PROCESSOR_NAME] = {};
  int length = 0;
  Get_processor_name(host, &length);
  const auto colour = static_cast<int64_t>(hash_bytes(host).low >> 1);
  *made = share_or_null(split(object(comm), {type == MPI_UNDEFINED ? MPI_UNDEFINED : colour, key}));
}

void api::Comm_create(MPI_Comm comm, MPI_Group group, MPI_Comm* made) {
  Communicator& parent = object(comm);
  const Members& members = object(group).members;
  const int place = own_place_in(*members);
  *made = share_or_null(parent.remote ? split(parent, {std::min(place, 0), place})
                                      : parent.make_child(parent.next_context(), members));
}

// Only the group calls this, so it has a count of its own.
void api::Comm_create_group(MPI_Comm comm, MPI_Group group, int tag, MPI_Comm* made) {
  Communicator& parent = intracommunicator(comm);
  const Members& members = object(group).members;
  const uint64_t key = hash_bytes(members->data(), members->size() * sizeof(int), tag).low;
  const uint64_t context =
      derive_context(derive_context(parent.context, key), ++parent.children_by_group[key]);
  *made = share_or_null(parent.make_child(context, members));
}

void api::Intercomm_create(MPI_Comm comm, int leader, MPI_Comm bridge, int other_leader, int tag,
                           MPI_Comm* made) {
  Communicator& parent = intracommunicator(comm);
  const uint64_t ours[] = {derive_context(parent.next_context(), parent.local->front()),
                           parent.local->size()};
  uint64_t theirs[2] = {};
  const auto swap_through_leaders = [&](const void* out, int out_count, void* in, int in_count,
                                        MPI_Datatype type) {
    if (parent.rank == leader)
      Sendrecv(out, out_count, type, other_leader, tag, in, in_count, type, other_leader, tag, bridge,
               MPI_STATUS_IGNORE);
    Bcast(in, in_count, type, leader, comm);
  };
  swap_through_leaders(ours, 2, theirs, 2, MPI_UINT64_T);
  std::vector<int> others(theirs[1]);
  swap_through_leaders(parent.local->data(), parent.size(), others.data(), static_cast<int>(others.size()),
                       MPI_INT);
  const uint64_t context = derive_context(std::min(ours[0], theirs[0]), std::max(ours[0], theirs[0]));
  *made = share(*parent.make_child(context, parent.local, make_members(std::move(others))));
}

void api::Intercomm_merge(MPI_Comm comm, int high, MPI_Comm* made) {
  Communicator& parent = object(comm);
  require(parent.remote != nullptr, MPI_ERR_COMM, "that is no intercommunicator");
  const Team everyone = parent.everyone();
  const std::vector<int> highs = algorithms::collect(parent, everyone, int{high != 0});
  std::vector<int> members;
  for (const int wanted : {0, 1}) {
    for (int place = 0; place < everyone.size(); ++place) {
      if (highs[place] == wanted) members.push_back(everyone.at(place));
    }
  }
  *made = share(*parent.make_child(parent.next_context(), make_members(std::move(members))));
}

void api::Comm_free(MPI_Comm* comm) {
  require(!object(*comm).predefined(), MPI_ERR_COMM, "a predefined communicator can't be freed");
  object(*comm).attributes.remove_all(*comm);
  unshare(object(std::exchange(*comm, MPI_COMM_NULL)));
}

void api::Comm_disconnect(MPI_Comm* comm) {
  Barrier(*comm);
  Comm_free(comm);
}

}  // namespace hkc::mpi
