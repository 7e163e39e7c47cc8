#include "src/cuda/seating.h"

#include <algorithm>
#include <numeric>

#include "src/cuda/stop.h"

namespace hkc::cuda {
namespace {

// Long enough for a change of turns, which saves and restores every seated CTA, to cost little.
constexpr std::chrono::milliseconds kTurn{100};

void reorder_saved(Progress& left, const std::vector<size_t>& order) {
  const Progress before{{left.ctas.begin(), left.ctas.begin() + std::ssize(order)}, std::move(left.slots)};
  left.slots.clear();
  for (size_t i = 0; i < order.size(); ++i) {
    left.ctas[i] = before.ctas[order[i]];
    left.slots.push_back(before.slots[order[i]]);
  }
}

}  // namespace

void assign_seats(const Context& context, const Launch& launch, const std::optional<Seating>& seating,
                  Progress& left) {
  if (left.slots.empty()) return;
  std::vector<size_t> order(left.slots.size());
  std::iota(order.begin(), order.end(), 0);
  if (seating) {
    std::vector<uint32_t> had_turn(launch.progress->ctas.begin(),
                                   launch.progress->ctas.begin() + seating->taken);
    std::ranges::sort(had_turn);
    std::ranges::stable_partition(
        order, [&](size_t i) { return !std::ranges::binary_search(had_turn, left.ctas[i]); });
  } else {
    // Most such kernels wait for lower ids only, and then need no turns.
    std::ranges::sort(order, {}, [&](size_t i) { return left.ctas[i]; });
  }
  reorder_saved(left, order);

  // One that declined had started too, as far as a saved one with a higher id can tell.
  const auto unstarted = left.ctas.begin() + std::ssize(order);
  const uint32_t last_saved = *std::max_element(left.ctas.begin(), unstarted);
  const uint64_t started = std::lower_bound(unstarted, left.ctas.end(), last_saved) - left.ctas.begin();
  const uint64_t most = std::min(most_resident(context, *launch.kernel, launch.shape), Records::kMostSaved);
  // If all that are left fit at once, any of them may be waited for, as at a barrier of the whole grid.
  left.seats =
      left.ctas.size() <= most ? left.ctas.size() : std::max<uint64_t>(order.size(), std::min(started, most));
}

void change_turns(Stream& stream) {
  stream.seating->since = Clock::now();
  if (stream.seating->taken > 0) return stop_alone(stream);
  stream.context->in_play.each([](Stream& other) {
    const bool holds_room = other.may_wait() && (!other.seating || other.seating->taken > 0);
    if (other.own_pools && holds_room && !other.stopped()) stop_alone(other);
  });
}

bool watch_seats(Stream& stream) {
  Seating& seating = *stream.seating;
  const auto* marks =
      reinterpret_cast<const uint8_t*>(seating.records.buffer->host) + seating.records.seated_offset();
  const bool was_empty = seating.taken == 0;
  while (seating.taken < seating.seats && __atomic_load_n(&marks[seating.taken], __ATOMIC_RELAXED) != 0)
    ++seating.taken;
  if (seating.taken == seating.seats) {
    stream.seating.reset();
    ledger().gate.changed.notify_all();
    return false;
  }
  if (was_empty && seating.taken > 0) seating.since = Clock::now();
  return Clock::now() - seating.since >= kTurn;
}

}  // namespace hkc::cuda
