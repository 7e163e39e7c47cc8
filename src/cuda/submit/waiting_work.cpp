#include "src/cuda/submit/waiting_work.h"

#include <algorithm>

#include "src/cuda/submit/completion.h"

namespace hkc::cuda {
namespace {

constexpr std::chrono::seconds kPatienceIfKnownToWait{2};
constexpr std::chrono::seconds kPatienceIfUnanalysed{10};

std::vector<Pin> streams_with_waiting_ops(const Registry& registry, const Context* context) {
  return registry.pin_streams(Subset::may_stick, [&](const Stream& stream) {
    return (context == nullptr || &stream.context() == context) && stream.has_waiting_ops();
  });
}

}  // namespace

WaitingWork::WaitingWork(const Registry& registry, const Context* context) {
  for (Pin& stream : streams_with_waiting_ops(registry, context)) {
    const WaitingOps ops = stream->waiting_ops();
    streams_.emplace_back(std::move(stream), ops);
  }
}

bool WaitingWork::is_left() const {
  return std::ranges::any_of(
      streams_, [](const auto& each) { return !each.first->timeline().has_finished(each.second.newest()); });
}

Clock::time_point WaitingWork::deadline() const {
  const bool known_to_wait = std::ranges::any_of(
      streams_, [](const auto& each) { return !each.first->timeline().has_finished(each.second.known); });
  return since_ + (known_to_wait ? kPatienceIfKnownToWait : kPatienceIfUnanalysed);
}

bool await_waiting_work(DeviceLock& lock, const Context& context) {
  for (const Pin& stream : streams_with_waiting_ops(lock.registry(), &context)) {
    poll(lock, *stream);
    lock.pass_gate();
    if (stream->has_outlasted_a_wait()) return false;
  }
  const WaitingWork work(lock.registry(), &context);
  if (!work.is_left()) return true;
  {
    const UseCount::Use watched = lock.worker().ask_to_watch();
    while (work.is_left() && Clock::now() < work.deadline())
      lock.wait_until(work.deadline(), [&] { return !work.is_left(); });
  }
  lock.pass_gate();
  if (!work.is_left()) return true;
  for (const Pin& stream : streams_with_waiting_ops(lock.registry(), &context)) stream->note_outlasted_wait();
  return false;
}

}  // namespace hkc::cuda
