#include "ptx-inject/analysis/threads/tickets.h"

#include <algorithm>
#include <ranges>

#include "ptx-inject/analysis/values/evolution.h"

namespace hkc::ptx {
namespace {

constexpr int kDeepestTicketTerm = 8;

enum class Heading { unknown, up, down };

Heading reversed(Heading heading) {
  return heading == Heading::up ? Heading::down : heading == Heading::down ? Heading::up : heading;
}

// Which way adding `operand` moves a number of `type`. A parameter could be zero, which makes a poll.
Heading sign_of(const Registers& registers, const Operand& operand, Type type, int depth = 0) {
  if (const std::optional<int64_t> literal = registers.constant(operand)) {
    const int64_t value = size_of(type) == 8 ? *literal : static_cast<int32_t>(*literal);
    return value > 0 ? Heading::up : value < 0 ? Heading::down : Heading::unknown;
  }
  if (operand.kind == Operand::Kind::special)
    return operand.name.starts_with("%ntid.") || operand.name.starts_with("%nctaid.") ? Heading::up
                                                                                      : Heading::unknown;
  const Instruction* write = is_register(operand) ? registers.only_write(operand.reg) : nullptr;
  if (!write || depth == kDeepestTicketTerm || is_floating(*write) || write->has("hi"))
    return Heading::unknown;
  const auto source = [&](size_t i) {
    return i < write->operands.size() ? sign_of(registers, write->operands[i], type, depth + 1)
                                      : Heading::unknown;
  };
  if (write->is("neg")) return reversed(source(1));
  const bool copies = write->is("mov") || write->is("cvt");
  const bool scales = (write->is("mul") || write->is("shl")) && source(2) == Heading::up;
  return copies || scales ? source(1) : Heading::unknown;
}

// Which way an atomic moves its counter.
Heading heading_of(const Registers& registers, const Instruction& atomic) {
  const size_t step = atomic.has_result() ? 2 : 1;
  if (!is_atomic(atomic) || is_floating(atomic) || step >= atomic.operands.size()) return Heading::unknown;
  const Type type = atomic.type().value_or(Type::u32);
  if (atomic.has("add")) return sign_of(registers, atomic.operands[step], type);
  const std::optional<int64_t> limit = registers.constant(atomic.operands[step]);
  return atomic.has("inc") && limit && static_cast<int32_t>(*limit) == -1 ? Heading::up : Heading::unknown;
}

// Which way the first operand of `test` has to go for it to become false.
Heading heading_to_fail(const Instruction& test) {
  if (test.has("lt") || test.has("le") || test.has("lo") || test.has("ls")) return Heading::up;
  if (test.has("gt") || test.has("ge") || test.has("hi") || test.has("hs")) return Heading::down;
  return Heading::unknown;
}

class TicketFinder {
 public:
  TicketFinder(const Registers& registers, const Accesses& accesses, const Cycle& cycle)
      : registers_(registers),
        accesses_(accesses),
        cycle_(cycle),
        stores_(find_in(registers, cycle, is_store)),
        evolution_(registers, cycle, [&](const Instruction& each) {
          return each.any(kSignals | kSignalsInCta | kCall) ||
                 (each.is("ld") && each.any(kLoads) && accesses.space_of(each) != Space::global);
        }) {}

  Tickets find() && {
    for (const BlockId exit : cycle_.exits) {
      const Block& block = registers_.routine.blocks[exit];
      if (block.condition && is_on_each_trip(registers_.flow, cycle_, exit))
        examine(block.condition.reg, cycle_.contains(block.taken) != block.condition.negated, 0);
    }
    return std::move(found_);
  }

 private:
  // The cycle goes on only if `predicate` has the value `stays`.
  void examine(RegisterId predicate, bool stays, int depth) {
    const Instruction* write = registers_.only_write(predicate);
    if (!write || depth == kDeepestTicketTerm || !is_register(write->operands[0])) return;
    if (write->is("not") || write->is(stays ? "and" : "or")) {
      for (size_t i = 1; i < write->operands.size(); ++i)
        if (is_register(write->operands[i]))
          examine(write->operands[i].reg, stays != write->is("not"), depth + 1);
    }
    if (!write->is("setp") || write->operands.size() != 3 || is_floating(*write)) return;
    const Heading heading = stays ? heading_to_fail(*write) : reversed(heading_to_fail(*write));
    const Position test = registers_.writes(predicate)[0];
    examine_test(test, write->operands[1], write->operands[2], heading);
    examine_test(test, write->operands[2], write->operands[1], reversed(heading));
  }

  void examine_test(Position test, const Operand& ticket, const Operand& bound, Heading heading) {
    if (heading == Heading::unknown || !cycle_.contains(test.block) || !is_fixed(bound)) return;
    // A counter that has to rise to zero is a lock, which its holder has made negative.
    if (heading == Heading::up && registers_.constant(bound) &&
        sign_of(registers_, bound, registers_.at(test).type().value_or(Type::s32)) != Heading::up)
      return;
    heading_ = heading;
    chain_ = {};
    followed_.clear();
    if (!follows_tickets(test, ticket) || chain_.draws.empty()) return;
    found_.draws.merge(chain_.draws);
    found_.relays.merge(chain_.relays);
    found_.tests.insert(&registers_.at(test));
  }

  bool is_fixed(const Operand& operand) const {
    return operand.elements.empty() &&
           (operand.reg == kNoRegister || evolution_.of(operand.reg) == Evolution::invariant);
  }

  // The cycle's writes to `reg` that `reader` may see. nvcc gives a ticket's register to other values too.
  std::vector<Position> writes_that_reach(Position reader, RegisterId reg) const {
    std::vector<Position> found;
    std::unordered_set<BlockId> entered;
    for (std::vector<Position> work{reader}; !work.empty();) {
      const Position end = work.back();
      work.pop_back();
      bool is_overwritten = false;
      for (const Position write : registers_.writes(reg) | std::views::reverse) {
        if (is_overwritten || write.block != end.block || write.index >= end.index) continue;
        found.push_back(write);
        is_overwritten = !registers_.at(write).guard;
      }
      if (is_overwritten) continue;
      for (const BlockId source : registers_.flow.predecessors[end.block])
        if (cycle_.contains(source) && entered.insert(source).second) work.push_back({source, ~uint32_t{0}});
    }
    return found;
  }

  // Whether all that the cycle puts in `operand` for `reader` is fixed, or goes the way of a ticket. Adds
  // those to `chain_`.
  bool follows_tickets(Position reader, const Operand& operand) {
    if (!is_register(operand)) return is_fixed(operand);
    return std::ranges::all_of(writes_that_reach(reader, operand.reg), [&](Position write) {
      return !followed_.insert(&registers_.at(write)).second || yields_ticket(write);
    });
  }

  bool yields_ticket(Position at) {
    const Instruction& write = registers_.at(at);
    const std::vector<Operand>& operands = write.operands;
    if (write.is("atom")) return is_draw(write);
    if (write.is("ld")) return is_relay(write);
    if (operands.size() < 2 || is_floating(write) || write.has("hi")) return false;
    const Type type = write.type().value_or(Type::b8);
    if (size_of(type) < 4 || (!write.is("shfl") && !is_register(operands[0]))) return false;
    if (write.is("mov") || write.is("cvt") || write.is("shfl")) return follows_tickets(at, operands[1]);
    if (operands.size() < 3) return false;
    if (write.is("add")) return follows_tickets(at, operands[1]) && follows_tickets(at, operands[2]);
    const auto scales = [&](size_t ticket, size_t factor) {
      return sign_of(registers_, operands[factor], type) == Heading::up &&
             follows_tickets(at, operands[ticket]);
    };
    if (write.is("shl")) return scales(1, 2);
    if (!write.is("mul") && !(write.is("mad") && is_fixed(operands.back()))) return false;
    return is_fixed(operands[2]) ? scales(1, 2) : scales(2, 1);
  }

  bool is_draw(const Instruction& atomic) {
    const auto may_take_back = [&](Position at) {
      const Instruction& store = registers_.at(at);
      if (heading_of(registers_, store) == heading_) return false;
      const bool may_count = store.has("volatile") || (is_atomic(store) && !is_floating(store));
      return may_count ? accesses_.may_meet(store, atomic) : accesses_.overlap(store, atomic).value_or(false);
    };
    chain_.draws.insert(&atomic);
    return heading_of(registers_, atomic) == heading_ && std::ranges::none_of(stores_, may_take_back);
  }

  bool is_relay(const Instruction& load) {
    if (!load.any(kLoads)) return is_fixed(load.operands[0]);
    const std::optional<Space> space = accesses_.space_of(load);
    if ((space != Space::shared && space != Space::local) || !is_register(load.operands[0])) return false;
    chain_.relays.insert(&load);
    return std::ranges::all_of(stores_, [&](Position at) {
      const Instruction& store = registers_.at(at);
      return !accesses_.may_feed(store, load) || (store.is("st") && follows_tickets(at, store.operands[1]));
    });
  }

  const Registers& registers_;
  const Accesses& accesses_;
  const Cycle& cycle_;
  std::vector<Position> stores_;
  ScalarEvolution evolution_;
  Tickets found_;
  // Of the test that is being examined.
  Heading heading_ = Heading::unknown;
  Tickets chain_;
  Tickets::Instructions followed_;
};

}  // namespace

Tickets find_tickets(const Registers& registers, const Accesses& accesses, const Cycle& cycle) {
  const auto may_draw = [&](const Instruction& each) {
    return each.is("atom") && heading_of(registers, each) != Heading::unknown;
  };
  // A function could take a step back. It is looked at again once it has been inlined.
  const auto rules_out = [](const Instruction& each) {
    if (!each.any(kCall)) return each.is("nanosleep");
    const std::string& callee = parts_of_call(each).callee->name;
    return !is_system_call(callee) && !is_math_helper(callee);
  };
  if (find_in(registers, cycle, may_draw).empty() || !find_in(registers, cycle, rules_out).empty()) return {};
  return TicketFinder(registers, accesses, cycle).find();
}

}  // namespace hkc::ptx
