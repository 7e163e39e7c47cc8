// A collective, as one rank's list of sends, receives and local steps. It can stand still at any of them, so
// a checkpoint need not wait for the ranks that have yet to reach it.
#pragma once

#include "mpi/rank/data/operation.h"
#include "mpi/rank/messages/transport.h"

namespace hkc::mpi {

class Schedule final : public Task {
 public:
  explicit Schedule(Communicator& on) : Task(&on) {
    steps_.reserve(8);
    transfers_.reserve(4);
    scratch_.reserve(2);
  }

  // These start together. `peer` is a rank in the world. Both sides leave out an empty buffer.
  void send(int peer, const Buffer& buffer) { add_transfer(true, peer, buffer); }
  void receive(int peer, const Buffer& buffer) { add_transfer(false, peer, buffer); }

  // Each of these first waits for the transfers before it.
  void await() { steps_.push_back({}); }
  void copy(const Buffer& from, const Buffer& to);
  void combine(Operation& operation, const Buffer& in, const Buffer& inout);

  Buffer scratch(size_t count, Datatype& type) { return make_room(scratch_.emplace_back(), count, type); }
  Buffer scratch_like(const Buffer& other) { return scratch(other.count, *other.type); }
  Buffer scratch_bytes(size_t size) { return scratch(size, object(MPI_BYTE)); }

  MPI_Request start();
  // start(), and wait for it.
  void run();
  bool advance() override;

 private:
  struct Step {
    enum class Kind { local, send, receive };
    Kind kind = Kind::local;
    int peer = 0;
    Buffer buffer;
    Buffer result;  // A local step copies `buffer` here, or combines it.
    Ref<Operation> operation;
  };

  void add_transfer(bool sends, int peer, const Buffer& buffer);
  bool transfers_are_done();
  void take(const Step& step);

  int tag_ = 0;
  std::vector<Step> steps_;
  size_t next_ = 0;
  std::vector<Ref<Request>> transfers_;
  std::vector<Storage> scratch_;
};

}  // namespace hkc::mpi
