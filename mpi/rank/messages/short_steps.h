// Takes a blocking collective's steps as they are given, and allocates nothing, where a Schedule would take
// longer to make than to run. The messages are the same, so each member may use either.
#pragma once

#include "mpi/rank/data/operation.h"
#include "mpi/rank/messages/transport.h"

namespace hkc::mpi {

// For buffers that are dense and on the host, with one send and one receive at a time.
class ShortSteps {
 public:
  static constexpr size_t kMostBytes = 1024;

  explicit ShortSteps(Communicator& on) : on_(on), tag_(on.next_collective()) {}

  void send(int peer, const Buffer& buffer) {
    transport->send(kept(send_.emplace(on_, buffer)), peer, {on_.context | 1, tag_, on_.rank});
  }
  void receive(int peer, const Buffer& buffer) {
    transport->receive(kept(receive_.emplace(on_, buffer)), {on_.context | 1, peer, tag_});
  }
  void await() {
    transport->wait_until([&] { return (!send_ || send_->done) && (!receive_ || receive_->done); });
    if (receive_ && receive_->status.MPI_ERROR != MPI_SUCCESS && !failure_)
      failure_ = Fault{receive_->status.MPI_ERROR, receive_->trouble};
  }
  void combine(const Operation& operation, const Buffer& in, const Buffer& inout) {
    await();
    operation.apply(in, inout);
  }
  // There is only one.
  Buffer scratch_like(const Buffer& other) { return {scratch_, other.count, other.type}; }

  void finish() {
    await();
    transport->conduit().hand_over();
    if (failure_) throw Fault(*failure_);
  }

 private:
  // The transport lets go of a request when it is done, and must not delete it then.
  template <class T>
  static T& kept(T& request) {
    ++request.references;
    return request;
  }

  Communicator& on_;
  const int tag_;
  std::optional<Send> send_;
  std::optional<Receive> receive_;
  std::optional<Fault> failure_;
  alignas(16) char scratch_[kMostBytes];
};

}  // namespace hkc::mpi
