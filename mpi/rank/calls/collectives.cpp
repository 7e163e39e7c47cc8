// The immediate collectives. generate.py makes most blocking ones out of them.
#include <numeric>

#include "mpi/rank/messages/algorithms.h"

namespace hkc::mpi {
namespace {

// Where the block for each peer lies in a buffer. Reads no argument until a block is wanted, since most count
// only at the root.
struct Blocks {
  const void* base;
  int count = 0;
  MPI_Datatype type = nullptr;
  const int* counts = nullptr;
  const int* displacements = nullptr;
  const MPI_Datatype* types = nullptr;  // With these, displacements are in bytes.
  const MPI_Aint* offsets = nullptr;
  bool same_for_all = false;

  Buffer operator[](size_t peer) const {
    MPI_Datatype own_type = types != nullptr ? types[peer] : type;
    const int own_count = counts != nullptr ? counts[peer] : count;
    if (own_count == 0) return Buffer::of_host_bytes(nullptr, 0);
    const ptrdiff_t unit = types != nullptr ? 1 : object(own_type).layout.extent();
    ptrdiff_t place = same_for_all ? 0 : static_cast<ptrdiff_t>(peer) * count;
    if (displacements != nullptr) place = displacements[peer];
    if (offsets != nullptr) place = offsets[peer];
    require(base != MPI_IN_PLACE, MPI_ERR_BUFFER, "this buffer can't be MPI_IN_PLACE");
    return Buffer::of(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(base) + place * unit),
                      own_count, own_type);
  }
};

Blocks even(const void* base, int count, MPI_Datatype type) { return {base, count, type}; }

Blocks uneven(const void* base, const int* counts, const int* displacements, MPI_Datatype type) {
  return {base, 0, type, counts, displacements};
}

// The same for every peer.
Blocks single(const void* base, int count, MPI_Datatype type) {
  return {.base = base, .count = count, .type = type, .same_for_all = true};
}

// One collective call, on either kind of communicator.
class Collective {
 public:
  explicit Collective(MPI_Comm comm) : on_(object(comm)), steps_(new Schedule(on_)) {}

  MPI_Request barrier() {
    algorithms::barrier(*steps_, on_.everyone());
    return steps_->start();
  }

  MPI_Request broadcast(const Blocks& data, int root) {
    if (!on_.remote) {
      algorithms::broadcast(*steps_, on_.team(), checked(root), data[0]);
    } else if (root == MPI_ROOT) {
      steps_->send(on_.peers()[0], data[0]);
    } else if (root != MPI_PROC_NULL) {
      const int sender = on_.peers()[checked(root)];
      if (on_.rank == 0) steps_->receive(sender, data[0]);
      steps_->await();
      algorithms::broadcast(*steps_, on_.team(), 0, data[0]);
    }
    return steps_->start();
  }

  MPI_Request gather(const Blocks& mine, const Blocks& all, int root) {
    if (is_root(root)) {
      if (!on_.remote && mine.base != MPI_IN_PLACE) steps_->copy(mine[0], all[root]);
      for (const int peer : others()) steps_->receive(on_.peers()[peer], all[peer]);
    } else if (!stands_by(root)) {
      steps_->send(on_.peers()[checked(root)], mine[0]);
    }
    return steps_->start();
  }

  MPI_Request scatter(const Blocks& all, const Blocks& mine, int root) {
    if (is_root(root)) {
      if (!on_.remote && mine.base != MPI_IN_PLACE) steps_->copy(all[root], mine[0]);
      for (const int peer : others()) steps_->send(on_.peers()[peer], all[peer]);
    } else if (!stands_by(root)) {
      steps_->receive(on_.peers()[checked(root)], mine[0]);
    }
    return steps_->start();
  }

  MPI_Request gather_to_all(const Blocks& mine, const Blocks& all) {
    if (on_.remote) return all_to_all(mine, all);
    std::vector<Buffer> blocks(on_.size());
    for (int peer = 0; peer < on_.size(); ++peer) blocks[peer] = all[peer];
    if (mine.base != MPI_IN_PLACE) steps_->copy(mine[0], blocks[on_.rank]);
    algorithms::gather_to_all(*steps_, on_.team(), blocks);
    return steps_->start();
  }

  MPI_Request all_to_all(const Blocks& out, const Blocks& in) {
    const bool in_place = out.base == MPI_IN_PLACE && !on_.remote;
    const std::vector<int> peers = others();
    std::vector<Buffer> sent;
    for (const int peer : peers) {
      sent.push_back(in_place ? steps_->scratch_bytes(in[peer].bytes()) : out[peer]);
      if (in_place) steps_->copy(in[peer], sent.back());
    }
    if (!on_.remote && !in_place) steps_->copy(out[on_.rank], in[on_.rank]);
    for (const int peer : peers) steps_->receive(on_.peers()[peer], in[peer]);
    for (size_t index = 0; index < peers.size(); ++index)
      steps_->send(on_.peers()[peers[index]], sent[index]);
    return steps_->start();
  }

  MPI_Request with_neighbours(const Blocks& out, const Blocks& in) {
    const Topology& topology = on_.topology;
    require(topology.kind != MPI_UNDEFINED, MPI_ERR_TOPOLOGY, "the communicator has no topology");
    for (size_t each = 0; each < topology.sources.size(); ++each) {
      // Both neighbours along a short ring are one process, and what it sends downwards comes from above.
      const size_t index = topology.kind == MPI_CART ? each ^ 1 : each;
      if (topology.sources[index] != MPI_PROC_NULL)
        steps_->receive(on_.peers()[topology.sources[index]], in[index]);
    }
    for (size_t index = 0; index < topology.destinations.size(); ++index) {
      if (topology.destinations[index] != MPI_PROC_NULL)
        steps_->send(on_.peers()[topology.destinations[index]], out[index]);
    }
    return steps_->start();
  }

  struct Reduction {
    const void* in;
    void* out;
    MPI_Count count;
    MPI_Datatype type;
    MPI_Op op;

    Operation& operation() const {
      object(op).check(object(type));
      return object(op);
    }
    Buffer input() const { return Buffer::of(in == MPI_IN_PLACE ? out : in, count, type); }
    Buffer output() const { return Buffer::of(out, count, type); }
  };

  MPI_Request reduce(const Reduction& what, int root) {
    if (!on_.remote) {
      const Buffer result =
          algorithms::reduce(*steps_, on_.team(), checked(root), what.input(), what.operation());
      if (is_root(root)) steps_->copy(result, what.output());
    } else if (is_root(root)) {
      steps_->receive(on_.peers()[0], what.output());
    } else if (!stands_by(root)) {
      const int receiver = on_.peers()[checked(root)];
      const Buffer result = algorithms::reduce(*steps_, on_.team(), 0, what.input(), what.operation());
      if (on_.rank == 0) steps_->send(receiver, result);
    }
    return steps_->start();
  }

  MPI_Request reduce_to_all(const Reduction& what) {
    if (!on_.remote) {
      algorithms::reduce_to_all(*steps_, on_.team(), what.input(), what.output(), what.operation());
    } else {
      const Buffer result = reduce_at_first(what);
      if (on_.rank == 0) steps_->copy(result, what.output());
      algorithms::broadcast(*steps_, on_.team(), 0, what.output());
    }
    return steps_->start();
  }

  MPI_Request reduce_and_scatter(Reduction what, const std::vector<int>& counts) {
    require(std::ranges::min(counts) >= 0, MPI_ERR_COUNT, "a count is negative");
    what.count = std::accumulate(counts.begin(), counts.end(), MPI_Count{0});
    const Buffer mine = Buffer::of(what.out, counts[on_.rank], what.type);
    if (const Buffer all = what.input();
        !on_.remote && algorithms::suits_pairs(on_.team(), all.bytes(), what.operation())) {
      std::vector<Buffer> blocks;
      for (ptrdiff_t member = 0, first = 0; member < on_.size(); first += counts[member++])
        blocks.push_back(all.slice(first, counts[member]));
      steps_->copy(algorithms::reduce_in_pairs(*steps_, on_.team(), blocks, what.operation()), mine);
      return steps_->start();
    }
    const Buffer result = reduce_at_first(what);
    if (on_.rank != 0) steps_->receive(on_.team().at(0), mine);
    for (ptrdiff_t member = 0, first = 0; on_.rank == 0 && member < on_.size(); first += counts[member++]) {
      const Buffer part = result.slice(first, counts[member]);
      member == 0 ? steps_->copy(part, mine) : steps_->send((*on_.local)[member], part);
    }
    return steps_->start();
  }

  MPI_Request scan(const Reduction& what, bool exclusive) {
    require(!on_.remote, MPI_ERR_COMM, "this call takes no intercommunicator");
    const Buffer result = algorithms::scan(*steps_, on_.team(), what.input(), what.operation(), exclusive);
    if (!exclusive || on_.rank != 0) steps_->copy(result, what.output());
    return steps_->start();
  }

 private:
  int checked(int root) const { return on_.world_rank_of(root, MPI_ERR_ROOT), root; }
  bool is_root(int root) const { return root == (on_.remote ? MPI_ROOT : on_.rank); }
  bool stands_by(int root) const { return on_.remote && root == MPI_PROC_NULL; }

  // Each starts with the one after itself, so that not all turn to the same peer at once.
  std::vector<int> others() const {
    const int size = static_cast<int>(on_.peers().size());
    std::vector<int> peers;
    for (int offset = on_.remote ? 0 : 1; offset < size; ++offset)
      peers.push_back((on_.rank + offset) % size);
    return peers;
  }

  // Member 0 gets the result: across an intercommunicator, that of the other group.
  Buffer reduce_at_first(const Reduction& what) {
    Buffer ours = algorithms::reduce(*steps_, on_.team(), 0, what.input(), what.operation());
    if (!on_.remote || on_.rank != 0) return ours;
    Buffer theirs = steps_->scratch_like(ours);
    steps_->receive(on_.peers()[0], theirs);
    steps_->send(on_.peers()[0], ours);
    return theirs;
  }

  Communicator& on_;
  Ref<Schedule> steps_;
};

}  // namespace

void api::Ibarrier(MPI_Comm comm, MPI_Request* request) { *request = Collective(comm).barrier(); }

void api::Ibcast(void* data, int count, MPI_Datatype type, int root, MPI_Comm comm, MPI_Request* request) {
  *request = Collective(comm).broadcast(single(data, count, type), root);
}

void api::Igather(const void* out, int out_count, MPI_Datatype out_type, void* in, int in_count,
                  MPI_Datatype in_type, int root, MPI_Comm comm, MPI_Request* request) {
  *request = Collective(comm).gather(single(out, out_count, out_type), even(in, in_count, in_type), root);
}

void api::Igatherv(const void* out, int out_count, MPI_Datatype out_type, void* in, const int in_counts[],
                   const int in_places[], MPI_Datatype in_type, int root, MPI_Comm comm,
                   MPI_Request* request) {
  *request = Collective(comm).gather(single(out, out_count, out_type),
                                     uneven(in, in_counts, in_places, in_type), root);
}

void api::Iscatter(const void* out, int out_count, MPI_Datatype out_type, void* in, int in_count,
                   MPI_Datatype in_type, int root, MPI_Comm comm, MPI_Request* request) {
  *request = Collective(comm).scatter(even(out, out_count, out_type), single(in, in_count, in_type), root);
}

void api::Iscatterv(const void* out, const int out_counts[], const int out_places[], MPI_Datatype out_type,
                    void* in, int in_count, MPI_Datatype in_type, int root, MPI_Comm comm,
                    MPI_Request* request) {
  *request = Collective(comm).scatter(uneven(out, out_counts, out_places, out_type),
                                      single(in, in_count, in_type), root);
}

void api::Iallgather(const void* out, int out_count, MPI_Datatype out_type, void* in, int in_count,
                     MPI_Datatype in_type, MPI_Comm comm, MPI_Request* request) {
  *request = Collective(comm).gather_to_all(single(out, out_count, out_type), even(in, in_count, in_type));
}

void api::Iallgatherv(const void* out, int out_count, MPI_Datatype out_type, void* in, const int in_counts[],
                      const int in_places[], MPI_Datatype in_type, MPI_Comm comm, MPI_Request* request) {
  *request = Collective(comm).gather_to_all(single(out, out_count, out_type),
                                            uneven(in, in_counts, in_places, in_type));
}

void api::Ialltoall(const void* out, int out_count, MPI_Datatype out_type, void* in, int in_count,
                    MPI_Datatype in_type, MPI_Comm comm, MPI_Request* request) {
  *request = Collective(comm).all_to_all(even(out, out_count, out_type), even(in, in_count, in_type));
}

void api::Ialltoallv(const void* out, const int out_counts[], const int out_places[], MPI_Datatype out_type,
                     void* in, const int in_counts[], const int in_places[], MPI_Datatype in_type,
                     MPI_Comm comm, MPI_Request* request) {
  *request = Collective(comm).all_to_all(uneven(out, out_counts, out_places, out_type),
                                         uneven(in, in_counts, in_places, in_type));
}

void api::Ialltoallw(const void* out, const int out_counts[], const int out_places[],
                     const MPI_Datatype out_types[], void* in, const int in_counts[], const int in_places[],
                     const MPI_Datatype in_types[], MPI_Comm comm, MPI_Request* request) {
  *request = Collective(comm).all_to_all(
      {.base = out, .counts = out_counts, .displacements = out_places, .types = out_types},
      {.base = in, .counts = in_counts, .displacements = in_places, .types = in_types});
}

void api::Ineighbor_allgather(const void* out, int out_count, MPI_Datatype out_type, void* in, int in_count,
                              MPI_Datatype in_type, MPI_Comm comm, MPI_Request* request) {
  *request = Collective(comm).with_neighbours(single(out, out_count, out_type), even(in, in_count, in_type));
}

void api::Ineighbor_allgatherv(const void* out, int out_count, MPI_Datatype out_type, void* in,
                               const int in_counts[], const int in_places[], MPI_Datatype in_type,
                               MPI_Comm comm, MPI_Request* request) {
  *request = Collective(comm).with_neighbours(single(out, out_count, out_type),
                                              uneven(in, in_counts, in_places, in_type));
}

void api::Ineighbor_alltoall(const void* out, int out_count, MPI_Datatype out_type, void* in, int in_count,
                             MPI_Datatype in_type, MPI_Comm comm, MPI_Request* request) {
  *request = Collective(comm).with_neighbours(even(out, out_count, out_type), even(in, in_count, in_type));
}

void api::Ineighbor_alltoallv(const void* out, const int out_counts[], const int out_places[],
                              MPI_Datatype out_type, void* in, const int in_counts[], const int in_places[],
                              MPI_Datatype in_type, MPI_Comm comm, MPI_Request* request) {
  *request = Collective(comm).with_neighbours(uneven(out, out_counts, out_places, out_type),
                                              uneven(in, in_counts, in_places, in_type));
}

void api::Ineighbor_alltoallw(const void* out, const int out_counts[], const MPI_Aint out_places[],
                              const MPI_Datatype out_types[], void* in, const int in_counts[],
                              const MPI_Aint in_places[], const MPI_Datatype in_types[], MPI_Comm comm,
                              MPI_Request* request) {
  *request = Collective(comm).with_neighbours(
      {.base = out, .counts = out_counts, .types = out_types, .offsets = out_places},
      {.base = in, .counts = in_counts, .types = in_types, .offsets = in_places});
}

void api::Ireduce(const void* in, void* out, int count, MPI_Datatype type, MPI_Op op, int root, MPI_Comm comm,
                  MPI_Request* request) {
  *request = Collective(comm).reduce({in, out, count, type, op}, root);
}

void api::Iallreduce(const void* in, void* out, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm,
                     MPI_Request* request) {
  *request = Collective(comm).reduce_to_all({in, out, count, type, op});
}

void api::Ireduce_scatter(const void* in, void* out, const int counts[], MPI_Datatype type, MPI_Op op,
                          MPI_Comm comm, MPI_Request* request) {
  *request =
      Collective(comm).reduce_and_scatter({in, out, 0, type, op}, take_list(counts, object(comm).size()));
}

void api::Ireduce_scatter_block(const void* in, void* out, int count, MPI_Datatype type, MPI_Op op,
                                MPI_Comm comm, MPI_Request* request) {
  *request =
      Collective(comm).reduce_and_scatter({in, out, 0, type, op}, std::vector(object(comm).size(), count));
}

void api::Iscan(const void* in, void* out, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm,
                MPI_Request* request) {
  *request = Collective(comm).scan({in, out, count, type, op}, false);
}

void api::Iexscan(const void* in, void* out, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm,
                  MPI_Request* request) {
  *request = Collective(comm).scan({in, out, count, type, op}, true);
}

void api::Reduce_local(const void* in, void* inout, int count, MPI_Datatype type, MPI_Op op) {
  object(op).check(object(type));
  const Buffer given[] = {Buffer::of(in, count, type), Buffer::of(inout, count, type)};
  Buffer on_host[] = {given[0], given[1]};
  Storage storage[2];
  for (const int each : {0, 1}) {
    if (given[each].on_device)
      given[each].copy_to(on_host[each] = make_room(storage[each], count, object(type)));
  }
  object(op).apply(on_host[0], on_host[1]);
  on_host[1].copy_to(given[1]);
}

void api::Op_create(MPI_User_function* function, int commutative, MPI_Op* op) {
  require(function != nullptr, MPI_ERR_ARG, "the function is null");
  auto* made = new Operation(Operation::Which::user);
  made->function = function;
  made->commutative = commutative != 0;
  *op = share(*made);
}

void api::Op_free(MPI_Op* op) {
  require(!object(*op).predefined(), MPI_ERR_OP, "a predefined operation can't be freed");
  unshare(object(std::exchange(*op, MPI_OP_NULL)));
}

void api::Op_commutative(MPI_Op op, int* commutative) { *commutative = object(op).commutative; }

}  // namespace hkc::mpi
