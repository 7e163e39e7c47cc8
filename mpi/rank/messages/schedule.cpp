#include "mpi/rank/messages/schedule.h"

#include "mpi/rank/entry.h"

namespace hkc::mpi {

void Schedule::add_transfer(bool sends, int peer, const Buffer& buffer) {
  if (buffer.bytes() != 0) steps_.push_back({sends ? Step::Kind::send : Step::Kind::receive, peer, buffer});
}

void Schedule::copy(const Buffer& from, const Buffer& to) {
  require(from.bytes() <= to.bytes(), MPI_ERR_TRUNCATE, "the data is longer than its buffer");
  steps_.push_back({.buffer = from, .result = to});
}

void Schedule::combine(Operation& operation, const Buffer& in, const Buffer& inout) {
  steps_.push_back({.buffer = in, .result = inout, .operation = &operation});
}

MPI_Request Schedule::start() {
  tag_ = communicator->next_collective();
  MPI_Request started = share<Request>(*this);
  transport->run(*this);
  return started;
}

void Schedule::run() {
  MPI_Request started = start();
  api::Wait(&started, MPI_STATUS_IGNORE);
}

bool Schedule::transfers_are_done() {
  for (; !transfers_.empty() && transfers_.back()->done; transfers_.pop_back()) {
    const Request& transfer = *transfers_.back();
    if (transfer.status.MPI_ERROR != MPI_SUCCESS) note({transfer.status.MPI_ERROR, transfer.trouble});
  }
  return transfers_.empty();
}

void Schedule::take(const Step& step) {
  const uint64_t context = communicator->context | 1;
  if (step.kind == Step::Kind::send) {
    auto* send = new Send(*communicator, step.buffer);
    transfers_.emplace_back(send);
    transport->send(*send, step.peer, {context, tag_, communicator->rank});
  } else if (step.kind == Step::Kind::receive) {
    auto* receive = new Receive(*communicator, step.buffer);
    transfers_.emplace_back(receive);
    transport->receive(*receive, {context, step.peer, tag_});
  } else if (step.operation) {
    step.operation->apply(step.buffer, step.result);
  } else if (step.buffer.type) {
    step.buffer.copy_to(step.result);
  }
}

bool Schedule::advance() {
  const size_t first = next_;
  try {
    while (next_ < steps_.size() && (steps_[next_].kind != Step::Kind::local || transfers_are_done()))
      take(steps_[next_++]);
  } catch (const Fault& failure) {
    // The others would wait for ever, or get wrong data.
    end_job(failure.code, "in a collective: " + failure.detail);
  }
  done = next_ == steps_.size() && transfers_are_done();
  return next_ != first;
}

}  // namespace hkc::mpi
