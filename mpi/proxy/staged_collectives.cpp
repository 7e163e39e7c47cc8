#include "mpi/proxy/staged_collectives.h"

#include <algorithm>
#include <numeric>

#include "mpi/proxy/common.h"
#include "src/base/log.h"

namespace hkc::mpi::proxy {
namespace {

constexpr int kChildren = 8;
// Open MPI has room for only some thousands on certain networks.
constexpr size_t kMostCommunicators = 64;

int first_child_of(int place) { return kChildren * place + 1; }
int end_of_children(const Stage::Call& call) {
  return std::min(first_child_of(call.own_place) + kChildren, call.members);
}

MPI_Comm make_communicator(const std::vector<int>& members) {
  MPI_Group world = MPI_GROUP_NULL;
  MPI_Group group = MPI_GROUP_NULL;
  MPI_Comm made = MPI_COMM_NULL;
  MPI_Comm_group(MPI_COMM_WORLD, &world);
  MPI_Group_incl(world, members.size(), members.data(), &group);
  MPI_Comm_create_group(MPI_COMM_WORLD, group, kTeamTag, &made);
  MPI_Group_free(&group);
  MPI_Group_free(&world);
  log_debug("Open MPI carries out collectives among {} ranks", members.size());
  return made;
}

void call_open_mpi(Stage& stage, MPI_Comm comm) {
  // In the order of the enumerators.
  const MPI_Datatype types[] = {MPI_BYTE,     MPI_INT32_T,         MPI_INT64_T,
                                MPI_UINT32_T, MPI_UINT64_T,        MPI_FLOAT,
                                MPI_DOUBLE,   MPI_C_FLOAT_COMPLEX, MPI_C_DOUBLE_COMPLEX};
  const MPI_Op operations[] = {MPI_OP_NULL, MPI_MAX,  MPI_MIN,  MPI_SUM, MPI_PROD, MPI_LAND,
                               MPI_LOR,     MPI_LXOR, MPI_BAND, MPI_BOR, MPI_BXOR};
  const Stage::Call& call = stage.call;
  MPI_Datatype type = types[static_cast<size_t>(call.item)];
  MPI_Op operation = operations[static_cast<size_t>(call.combiner)];
  const int* counts = stage.counts;
  const int count = counts[0];
  char* in = stage.input;
  char* out = stage.output;

  using enum Stage::Kind;
  switch (call.kind) {
    case broadcast: MPI_Bcast(call.own_place == call.root ? in : out, count, type, call.root, comm); break;
    case all_to_all: MPI_Alltoall(in, count, type, out, count, type, comm); break;
    case reduce: MPI_Reduce(in, out, count, type, operation, call.root, comm); break;
    case reduce_to_all: MPI_Allreduce(in, out, count, type, operation, comm); break;
    case reduce_and_scatter: MPI_Reduce_scatter(in, out, counts, type, operation, comm); break;
    case gather_to_all:
      if (std::count(counts, counts + call.members, count) == call.members) {
        MPI_Allgather(in, count, type, out, count, type, comm);
      } else {
        std::vector<int> starts(call.members);
        std::exclusive_scan(counts, counts + call.members, starts.begin(), 0);
        MPI_Allgatherv(in, counts[call.own_place], type, out, counts, starts.data(), type, comm);
      }
  }
}

}  // namespace

bool StagedCollectives::turn(bool stopped) {
  const Step before = step_;
  if (!stopped && has_new()) {
    step_ = Step::awaiting_children;
    next_child_ = first_child_of(stage_->call.own_place);
    word_.keep_communicator = communicators_.size() < kMostCommunicators;
  }
  if (step_ == Step::idle) return false;

  const Stage::Call& call = stage_->call;
  const int parent = (call.own_place - 1) / kChildren;
  if (step_ == Step::awaiting_children && !stopped && have_children_arrived()) {
    if (call.own_place == 0) {
      balance_ += call.members;
      return run(), true;
    }
    tell(parent, kArrivalTag);
    step_ = Step::awaiting_start;
  }
  if (step_ == Step::awaiting_start && hear(parent, kStartTag, word_)) return run(), true;
  return step_ != before;
}

// A rank has one collective staged at most, so a child's next word is about this one.
bool StagedCollectives::have_children_arrived() {
  for (Word word; next_child_ < end_of_children(stage_->call);) {
    if (!hear(next_child_, kArrivalTag, word)) return false;
    if (word.drains != word_.drains) continue;
    word_.keep_communicator &= word.keep_communicator;
    ++next_child_;
  }
  return true;
}

void StagedCollectives::tell(int place, int tag) const {
  MPI_Send(&word_, sizeof word_, MPI_BYTE, stage_->members[place], tag, MPI_COMM_WORLD);
  host_.wake(stage_->members[place]);
}

bool StagedCollectives::hear(int place, int tag, Word& word) const {
  int found = 0;
  MPI_Message message = MPI_MESSAGE_NULL;
  MPI_Improbe(stage_->members[place], tag, MPI_COMM_WORLD, &found, &message, MPI_STATUS_IGNORE);
  if (found != 0) MPI_Mrecv(&word, sizeof word, MPI_BYTE, &message, MPI_STATUS_IGNORE);
  return found != 0;
}

void StagedCollectives::run() {
  const Stage::Call& call = stage_->call;
  for (int child = first_child_of(call.own_place); child < end_of_children(call); ++child)
    tell(child, kStartTag);

  const auto [entry, is_new] = communicators_.try_emplace({stage_->members, stage_->members + call.members});
  if (is_new) entry->second = make_communicator(entry->first);
  call_open_mpi(*stage_, entry->second);
  if (is_new && word_.keep_communicator == 0) {
    MPI_Comm_free(&entry->second);
    communicators_.erase(entry);
  }

  --balance_;
  step_ = Step::idle;
  wire_.staged = false;
  wire_.announce();
}

void StagedCollectives::forget_rendezvous() {
  ++word_.drains;
  step_ = Step::idle;
}

}  // namespace hkc::mpi::proxy
