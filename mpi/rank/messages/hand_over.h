// Blocking collectives that go back to Open MPI's own algorithms, in the proxies. proxy/staged_collectives.h
// says how a rank can still be saved at any time.
#pragma once

#include <vector>

#include "mpi/rank/data/operation.h"
#include "mpi/rank/objects/communicator.h"
#include "mpi/wire.h"

namespace hkc::mpi {

// One member's part in a collective.
struct HandOver {
  // Whether the collective is to be handed over. Every member must ask, with the same arguments, and then
  // gets the same answer. `bytes` is the size of its largest buffer. `operation` is null unless it is a
  // reduction.
  bool is_chosen(Stage::Kind kind, size_t bytes, const Operation* operation = nullptr,
                 const Datatype* type = nullptr);
  // Follows if it is, once the fields below are filled in. Returns false, at every member, if one of them has
  // another thread in such a collective.
  bool run();

  Communicator& on;
  Stage::Call call;
  std::vector<size_t> sizes;  // In bytes, of a block for each member, or of the only one.
  std::vector<Buffer> input;  // This member's blocks: one for each, just one, or none.
  std::vector<Buffer> output;
};

}  // namespace hkc::mpi
