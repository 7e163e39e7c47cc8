#include "src/cuda/queue/seating.h"

#include <algorithm>
#include <numeric>

namespace hkc::cuda {
namespace {

// Long enough for a change of turns, which saves and restores every seated CTA, to cost little.
constexpr std::chrono::milliseconds kTurn{100};

void reorder_saved(Remainder& left, const std::vector<size_t>& order) {
  const std::vector<uint32_t> ctas(left.ctas.begin(), left.ctas.begin() + std::ssize(order));
  std::vector<Slot> slots = std::exchange(left.slots, {});
  for (size_t i = 0; i < order.size(); ++i) {
    left.ctas[i] = ctas[order[i]];
    left.slots.push_back(std::move(slots[order[i]]));
  }
}

}  // namespace

void Seating::update() {
  const auto* started = reinterpret_cast<const uint8_t*>(arrays_.started().host);
  const bool had_none = seated_ == 0;
  while (seated_ < seats_ && __atomic_load_n(&started[seated_], __ATOMIC_RELAXED) != 0) ++seated_;
  if (had_none && seated_ > 0) restart_turn();
}

bool Seating::is_turn_over() const { return Clock::now() - turn_began_ >= kTurn; }

void assign_seats(Remainder& left, std::optional<std::vector<uint32_t>> had_turn, uint64_t most_resident) {
  if (left.slots.empty()) return;
  std::vector<size_t> order(left.slots.size());
  std::iota(order.begin(), order.end(), 0);
  if (had_turn) {
    std::ranges::sort(*had_turn);
    std::ranges::stable_partition(
        order, [&](size_t i) { return !std::ranges::binary_search(*had_turn, left.ctas[i]); });
  } else {
    // Most such kernels wait for lower ids only, and then need no turns.
    std::ranges::sort(order, {}, [&](size_t i) { return left.ctas[i]; });
  }
  reorder_saved(left, order);

  // One that declined had started too, as far as a saved one with a higher id can tell.
  const auto unstarted = left.ctas.begin() + std::ssize(order);
  const uint32_t last_saved = *std::max_element(left.ctas.begin(), unstarted);
  const uint64_t started = std::lower_bound(unstarted, left.ctas.end(), last_saved) - left.ctas.begin();
  const uint64_t most = std::min(most_resident, CtaArrays::kMostSaved);
  // If all that are left fit at once, any of them may be waited for, as at a barrier of the whole grid.
  left.must_start =
      left.ctas.size() <= most ? left.ctas.size() : std::max<uint64_t>(order.size(), std::min(started, most));
}

}  // namespace hkc::cuda
