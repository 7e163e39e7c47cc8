// The blocking collectives that Open MPI may carry out. Otherwise each is its immediate form, and a wait.
#include <numeric>

#include "mpi/rank/messages/algorithms.h"
#include "mpi/rank/messages/hand_over.h"

namespace hkc::mpi {
namespace {

template <class Immediate, class... Arguments>
void start_and_wait(Immediate* immediate, Arguments... arguments) {
  MPI_Request started = nullptr;
  immediate(arguments..., &started);
  api::Wait(&started, MPI_STATUS_IGNORE);
}

// A count for each member: `counts`, or else the same for all.
struct Counts {
  int same = 0;
  const int* counts = nullptr;
  const int* places = nullptr;  // In items. Without them, each block follows the one before.

  int operator[](int member) const { return counts != nullptr ? counts[member] : same; }

  // 0 if one is negative, which the immediate call then reports.
  size_t total(int members) const {
    if (counts == nullptr) return static_cast<size_t>(std::max(same, 0)) * members;
    return *std::min_element(counts, counts + members) < 0
               ? 0
               : std::accumulate(counts, counts + members, size_t{0});
  }

  std::vector<Buffer> blocks(const void* base, MPI_Datatype type, int members) const {
    require(base != MPI_IN_PLACE, MPI_ERR_BUFFER, "this buffer can't be MPI_IN_PLACE");
    std::vector<Buffer> all;
    ptrdiff_t next = 0;
    for (int member = 0; member < members; next += (*this)[member++]) {
      const ptrdiff_t offset = (places != nullptr ? places[member] : next) * object(type).layout.extent();
      all.push_back(Buffer::of(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(base) + offset),
                               (*this)[member], type));
    }
    return all;
  }
};

std::vector<size_t> sizes_of(const std::vector<Buffer>& blocks) {
  std::vector<size_t> sizes(blocks.size());
  std::ranges::transform(blocks, sizes.begin(), &Buffer::bytes);
  return sizes;
}

size_t bytes_in(size_t count, MPI_Datatype type) { return count == 0 ? 0 : count * object(type).layout.size; }

void require_same_size(const Buffer& given, size_t expected) {
  require(given.bytes() == expected, MPI_ERR_TRUNCATE, "what is sent and what is received differ in size");
}

// Each of the following returns false if it has left the collective undone.

bool hand_over_broadcast(void* data, int count, MPI_Datatype type, int root, MPI_Comm comm) {
  HandOver call{object(comm)};
  if (call.on.remote || !call.is_chosen(Stage::Kind::broadcast, bytes_in(std::max(count, 0), type)))
    return false;
  call.on.world_rank_of(call.call.root = root, MPI_ERR_ROOT);
  (root == call.on.rank ? call.input : call.output).assign(1, Buffer::of(data, count, type));
  call.sizes = {bytes_in(count, type)};
  return call.run();
}

bool hand_over_gather(const void* out, int out_count, MPI_Datatype out_type, void* in,
                      const Counts& in_counts, MPI_Datatype in_type, MPI_Comm comm) {
  HandOver call{object(comm)};
  const int members = call.on.size();
  if (call.on.remote ||
      !call.is_chosen(Stage::Kind::gather_to_all, bytes_in(in_counts.total(members), in_type)))
    return false;
  call.output = in_counts.blocks(in, in_type, members);
  call.sizes = sizes_of(call.output);
  if (out == MPI_IN_PLACE) {
    call.input = {call.output[call.on.rank]};
  } else {
    call.input = {out_count == 0 ? Buffer::of_host_bytes(nullptr, 0) : Buffer::of(out, out_count, out_type)};
  }
  require_same_size(call.input[0], call.sizes[call.on.rank]);
  return call.run();
}

bool hand_over_exchange(const void* out, int out_count, MPI_Datatype out_type, void* in, int in_count,
                        MPI_Datatype in_type, MPI_Comm comm) {
  HandOver call{object(comm)};
  const int members = call.on.size();
  if (call.on.remote ||
      !call.is_chosen(Stage::Kind::all_to_all, bytes_in(Counts{in_count}.total(members), in_type)))
    return false;
  call.output = Counts{in_count}.blocks(in, in_type, members);
  call.sizes = sizes_of(call.output);
  call.input = out == MPI_IN_PLACE ? call.output : Counts{out_count}.blocks(out, out_type, members);
  require_same_size(call.input[0], call.sizes[0]);
  return call.run();
}

bool hand_over_reduction(Stage::Kind kind, const void* in, void* out, const Counts& counts, MPI_Datatype type,
                         MPI_Op op, int root, MPI_Comm comm) {
  HandOver call{object(comm)};
  const bool scatters = kind == Stage::Kind::reduce_and_scatter;
  const int blocks = scatters ? call.on.size() : 1;
  if (call.on.remote ||
      !call.is_chosen(kind, bytes_in(counts.total(blocks), type), &object(op), &object(type)))
    return false;
  object(op).check(object(type));
  call.on.world_rank_of(call.call.root = root, MPI_ERR_ROOT);
  call.input = counts.blocks(in == MPI_IN_PLACE ? out : in, type, blocks);
  call.sizes = sizes_of(call.input);
  if (kind != Stage::Kind::reduce || root == call.on.rank)
    call.output = {Buffer::of(out, counts[scatters ? call.on.rank : 0], type)};
  return call.run();
}

bool reduce_if_short(const void* in, void* out, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm) {
  Communicator& on = object(comm);
  if (on.remote) return false;
  object(op).check(object(type));
  const Buffer output = Buffer::of(out, count, type);
  return algorithms::reduce_to_all_if_short(on, in == MPI_IN_PLACE ? output : Buffer::of(in, count, type),
                                            output, object(op));
}

}  // namespace

void api::Bcast(void* data, int count, MPI_Datatype type, int root, MPI_Comm comm) {
  if (!hand_over_broadcast(data, count, type, root, comm))
    start_and_wait(Ibcast, data, count, type, root, comm);
}

void api::Allgather(const void* out, int out_count, MPI_Datatype out_type, void* in, int in_count,
                    MPI_Datatype in_type, MPI_Comm comm) {
  if (!hand_over_gather(out, out_count, out_type, in, {in_count}, in_type, comm))
    start_and_wait(Iallgather, out, out_count, out_type, in, in_count, in_type, comm);
}

void api::Allgatherv(const void* out, int out_count, MPI_Datatype out_type, void* in, const int in_counts[],
                     const int in_places[], MPI_Datatype in_type, MPI_Comm comm) {
  if (!hand_over_gather(out, out_count, out_type, in, {0, in_counts, in_places}, in_type, comm))
    start_and_wait(Iallgatherv, out, out_count, out_type, in, in_counts, in_places, in_type, comm);
}

void api::Alltoall(const void* out, int out_count, MPI_Datatype out_type, void* in, int in_count,
                   MPI_Datatype in_type, MPI_Comm comm) {
  if (!hand_over_exchange(out, out_count, out_type, in, in_count, in_type, comm))
    start_and_wait(Ialltoall, out, out_count, out_type, in, in_count, in_type, comm);
}

void api::Reduce(const void* in, void* out, int count, MPI_Datatype type, MPI_Op op, int root,
                 MPI_Comm comm) {
  if (!hand_over_reduction(Stage::Kind::reduce, in, out, {count}, type, op, root, comm))
    start_and_wait(Ireduce, in, out, count, type, op, root, comm);
}

void api::Allreduce(const void* in, void* out, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm) {
  if (!hand_over_reduction(Stage::Kind::reduce_to_all, in, out, {count}, type, op, 0, comm) &&
      !reduce_if_short(in, out, count, type, op, comm))
    start_and_wait(Iallreduce, in, out, count, type, op, comm);
}

void api::Reduce_scatter(const void* in, void* out, const int counts[], MPI_Datatype type, MPI_Op op,
                         MPI_Comm comm) {
  if (!hand_over_reduction(Stage::Kind::reduce_and_scatter, in, out, {0, counts}, type, op, 0, comm))
    start_and_wait(Ireduce_scatter, in, out, counts, type, op, comm);
}

void api::Reduce_scatter_block(const void* in, void* out, int count, MPI_Datatype type, MPI_Op op,
                               MPI_Comm comm) {
  if (!hand_over_reduction(Stage::Kind::reduce_and_scatter, in, out, {count}, type, op, 0, comm))
    start_and_wait(Ireduce_scatter_block, in, out, count, type, op, comm);
}

}  // namespace hkc::mpi
