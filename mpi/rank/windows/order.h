// What an origin asks of a target. One-sided calls are ordinary messages, so they cross a checkpoint as those
// do.
//
// An order starts with one message, which is short enough to go at once. The shapes of its datatypes, and
// then its data, are in that message as far as they fit, and otherwise follow by themselves. A target carries
// out one origin's orders strictly in turn, so an answer to one also says that all before it are done.
#pragma once

#include "mpi/rank/data/operation.h"
#include "mpi/rank/messages/transport.h"
#include "src/base/bytes.h"

namespace hkc::mpi {

inline constexpr size_t kOrderBytes = 4 << 10;

// The first messages of all windows' orders have this context, which no communicator has.
inline uint64_t context_of_orders() { return derive_context(0, 0); }

// Tags of the other messages, which have their window's context.
enum WindowTag { kRestOfOrder, kAnswerToOrder, kWindowPosted };

struct Order {
  enum class Action : uint8_t {
    put,
    get,             // Answered with the data.
    accumulate,      // If it `fetches`, answered with the old data.
    lock_exclusive,  // These two are answered once they have the lock.
    lock_shared,
    try_lock_shared,  // Answered at once, with a byte if it has the lock.
    unlock,           // These two are answered with nothing.
    flush,
    complete,  // Ends an access epoch that MPI_Win_start began.
  };

  bool holds_shapes() const { return sizeof(Order) + shape_bytes <= kOrderBytes; }
  bool holds_data() const { return sizeof(Order) + shape_bytes + data_bytes <= kOrderBytes; }
  bool is_answered() const {
    return action == Action::accumulate ? fetches : action != Action::put && action != Action::complete;
  }

  Action action = Action::flush;
  bool fetches = false;
  Operation::Which operation = Operation::Which::replace;
  uint64_t window = 0;  // Its context.
  int64_t offset = 0;   // In bytes. In a dynamic window it is an address.
  uint64_t count = 0;
  uint64_t shape_bytes = 0;  // Of the target's datatype, and for `accumulate` that of its elements.
  uint64_t data_bytes = 0;
};

// A shape is as much of a datatype as it takes to move and combine its items.
void put_shape(BytesOut& out, const Datatype& type);
Ref<Datatype> get_shape(BytesIn& in);

// The lowest byte that `count` items at `offset` touch, and the one after the highest. It can't overflow.
struct Reach {
  Reach(const Layout& layout, size_t count, __int128 offset);

  __int128 low;
  __int128 high;
};

}  // namespace hkc::mpi
