#include "src/cuda/waiting_work.h"

#include <algorithm>

#include "src/cuda/completion.h"

namespace hkc::cuda {
namespace {

constexpr std::chrono::seconds kPatienceIfItMayWait{2};
constexpr std::chrono::seconds kPatienceIfUnseen{10};

std::vector<Pin> streams_that_may_hang(const Context* context) {
  return ledger().pin_streams(&Context::may_be_stuck, [&](const Stream& stream) {
    return (context == nullptr || stream.context == context) && stream.may_hang();
  });
}

}  // namespace

WaitingWork::WaitingWork(const Context* context) {
  for (Pin& stream : streams_that_may_hang(context)) {
    const uint64_t waiting = stream->last_waiting_op;
    const uint64_t unseen = stream->reachable() ? stream->last_unseen_op : 0;
    streams_.push_back({std::move(stream), waiting, unseen});
  }
}

bool WaitingWork::is_left() const {
  return std::any_of(streams_.begin(), streams_.end(), [](const Ops& ops) {
    return ops.stream->ops_finished < std::max(ops.waiting, ops.unseen);
  });
}

Clock::time_point WaitingWork::deadline() const {
  const bool may_wait = std::any_of(streams_.begin(), streams_.end(),
                                    [](const Ops& ops) { return ops.stream->ops_finished < ops.waiting; });
  return since_ + (may_wait ? kPatienceIfItMayWait : kPatienceIfUnseen);
}

bool outwait_waiting_work(Section& section, const Context& context) {
  Ledger& state = ledger();
  for (const Pin& stream : streams_that_may_hang(&context)) {
    poll(section, *stream);
    section.pass();
    if (stream->ops_finished < stream->outwaited_op) return false;
  }
  const WaitingWork work(&context);
  if (!work.is_left()) return true;
  ++state.waiters;
  state.wake_worker();
  while (work.is_left() && Clock::now() < work.deadline()) {
    section.wait_until(work.deadline(), [&] { return !work.is_left(); });
  }
  --state.waiters;
  section.pass();
  if (!work.is_left()) return true;
  for (const Pin& stream : streams_that_may_hang(&context)) {
    stream->outwaited_op =
        std::max(stream->last_waiting_op, stream->reachable() ? stream->last_unseen_op : 0);
  }
  return false;
}

}  // namespace hkc::cuda
