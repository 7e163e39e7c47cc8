#include "ptx-inject/passes/safepoints/strip_bound.h"

#include <algorithm>
#include <cstdlib>

namespace hkc::ptx {
namespace {

constexpr int64_t kLongestSpan = int64_t{1} << 30;

// budget -= span * trip_cost / step, near enough.
void charge(Builder& code, const Operand& budget, Operand span, const Pacing& pacing) {
  const int64_t step = std::abs(pacing.strips->step.literal);
  const int64_t cost = pacing.trip_cost;
  if (pacing.strips->bytes == 8) span = code.make("cvt.u32.u64", {span});
  if (2 * cost < step) {
    code.emit("mad.hi.s32", {budget, span, -((cost << 32) / step), budget});
  } else {
    code.emit("mad.lo.s32", {budget, span, -((cost + step / 2) / step), budget});
  }
}

}  // namespace

// With t the value that the first trip tests, the limit is t plus the lesser of the distance to the bound and
// a whole number of steps. A loop that tests for inequality therefore meets the limit, and does so no later
// than the bound. Any other is kept from passing its bound outright.
Operand emit_strip_bound(Builder& code, const Pacing& pacing, const std::optional<Operand>& budget,
                         const std::optional<Operand>& is_cut_short) {
  const Counter& counter = *pacing.strips;
  const auto typed = [&](const char* opcode, char sign = 'u') {
    return fmt::format("{}.{}{}", opcode, sign, 8 * counter.bytes);
  };
  for (const Instruction& instruction : pacing.strip_inputs) code.add(instruction);

  Operand first = Operand::of_register(counter.tested.base);
  if (counter.tested.addend != kNoRegister)
    first = code.make(typed("add"), {first, Operand::of_register(counter.tested.addend)});
  if (counter.tested.literal != 0) first = code.make(typed("add", 's'), {first, counter.tested.literal});

  const int64_t steps = std::max<int64_t>(pacing.poll_interval / pacing.trip_cost, 1) - 1;
  Operand longest;
  if (counter.step.addend == kNoRegister) {
    const int64_t step = std::abs(counter.step.literal);
    longest = Operand::of_integer(std::min(steps, kLongestSpan / step) * step);
  } else {
    const uint64_t largest_step =
        (~uint64_t{0} >> (64 - 8 * counter.bytes + 1)) / std::max<int64_t>(steps, 1);
    const Operand step = code.make(typed("min"), {Operand::of_register(counter.step.addend), largest_step});
    longest = code.make(typed("mul.lo"), {step, steps});
  }

  if (is_cut_short) longest = code.make(typed("selp"), {0, longest, *is_cut_short});

  const bool down = counter.counts_down();
  const bool down_to_zero = down && counter.bound == Operand::of_integer(0);
  const Operand distance =
      down_to_zero ? first
                   : code.make(typed("sub"), {down ? first : counter.bound, down ? counter.bound : first});
  const Operand span = code.make(typed("min"), {distance, longest});
  if (budget) charge(code, *budget, span, pacing);
  Operand limit = code.make(typed(down ? "sub" : "add"), {first, span});
  if (counter.test == Counter::Test::differs) return limit;
  return code.make(typed(down ? "max" : "min", counter.is_signed ? 's' : 'u'), {limit, counter.bound});
}

}  // namespace hkc::ptx
