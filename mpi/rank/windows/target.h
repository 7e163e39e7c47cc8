// This rank as the target of one window's orders. Each origin has a queue, in which an order waits for the
// rest of its messages, for the lock, or until its answer has left the window's memory.
//
// An accumulation reads and writes the window in one step, under the stand-in's lock. That makes it atomic.
#pragma once

#include <list>
#include <map>

#include "mpi/rank/windows/exposed.h"
#include "mpi/rank/windows/lock.h"
#include "mpi/rank/windows/order.h"

namespace hkc::mpi {

class Target {
 public:
  Target(Communicator& ranks, void* base) : memory(base), ranks_(&ranks) {}

  // Queues the order that starts with `message`.
  void take(int origin, std::string_view message);
  // Does all that needs no waiting, and returns whether there was any. A bad order ends the job.
  bool advance();
  bool is_idle() const { return queues_.empty(); }
  bool is_moving_data() const;

  ExposedMemory memory;
  size_t completed_origins = 0;  // Those that have called MPI_Win_complete in this exposure epoch.

 private:
  struct Work {
    enum class Next { get_shapes, get_data, act, leave };

    Order order;
    std::string rest;  // Of its first message, or else its shapes.
    Next next = Next::get_shapes;
    Ref<Request> transfer;  // What the next step waits for.
    Buffer place;           // In the window.
    Buffer operand;         // Where its data goes.
    Storage storage;
  };

  bool step(int origin, Work& work);
  void get_data(int origin, Work& work);
  bool act(int origin, Work& work);
  Ref<Request> receive_rest(int origin, const Buffer& into);
  Ref<Request> answer(int origin, const Buffer& with, bool copy);

  Ref<Communicator> ranks_;
  WindowLock lock_;
  std::map<int, std::list<Work>> queues_;  // None is empty.
};

}  // namespace hkc::mpi
