// Branches, barriers, and the ways in which a thread pauses or ends.

#include "softgpu/engine/fault.h"
#include "softgpu/engine/isa/common.h"

namespace softgpu {
namespace {

constexpr u32 kLongestSleep = 1'000'000;

void emit_branch(Builder& b, const std::string& label) {
  b.emit(Op::Kind::kBranch, nullptr).ends_path = true;
  b.branch_to(label);
}

void bra(Instruction& in) {
  emit_branch(in.b, in.operand(0).name);
  in.b.last().uniform = in.take("uni");
}

// A branch to each target follows this op.
void jump_by_index(Warp& warp, const Op& op, Mask lanes, void*) {
  const u32* indices = warp.row<u32>(op.in[0]);
  const u32 targets = op.detail<u32>();
  for_lanes(lanes, [&](u32 lane) {
    if (indices[lane] >= targets) {
      fault(Trap::Kind::kIllegalInstruction, lane, "branch index {} with only {} targets", indices[lane],
            targets);
    }
    warp.park(warp.current().continued(&op + 1 + indices[lane], Mask{1} << lane));
  });
}

void brx(Instruction& in) {
  in.require_any({"idx"});
  const ptx::TargetList* list = in.b.function.find_target_list(in.operand(1).name);
  if (!list || list->calls || list->targets.empty()) unsupported("it needs a list of branch targets");
  in.b.emit(Op::Kind::kControl, jump_by_index, {in.read(0, Type::u32)})
      .with(static_cast<u32>(list->targets.size()))
      .uniform = in.take("uni");
  for (const std::string& label : list->targets) {
    emit_branch(in.b, label);
    // Each is reached from the op above, but the order of blocks needs only that they are reached at all.
    in.b.last().ends_path = false;
  }
}

void exit_thread(Instruction& in) {
  in.b.emit(Op::Kind::kControl, [](Warp& warp, const Op&, Mask lanes, void*) { warp.exit(lanes); })
      .ends_path = true;
}

void trap(Instruction& in) {
  const Handler raise = [](Warp&, const Op&, Mask lanes, void*) {
    fault(Trap::Kind::kTrapInstruction, first_lane(lanes), "a thread executed trap");
  };
  in.b.emit(Op::Kind::kEffect, raise).ends_path = true;
}

void nanosleep(Instruction& in) {
  const Handler sleep = [](Warp& warp, const Op& op, Mask lanes, void*) {
    warp.grid.clock += std::min(warp.row<u32>(op.in[0])[first_lane(lanes)], kLongestSleep);
    warp.yield();
  };
  in.b.emit(Op::Kind::kControl, sleep, {in.read(0, in.take_type({Type::u32}))});
}

// Launches here never overlap the one before them, which is all that it controls.
void griddepcontrol(Instruction& in) { in.require_any({"launch_dependents", "wait"}); }

BarrierForm take_barrier_form(Instruction& in) {
  using Action = BarrierForm::Action;
  in.take("cta");
  const bool aligned = in.opcode() == "bar" || in.take("aligned");
  const u32 kind = in.require_any({"sync", "arrive", "red"});
  if (kind < 2) return {static_cast<Action>(kind), aligned};
  const auto action = static_cast<Action>(kind + in.require_any({"or", "and", "popc"}));
  in.take_type({action == Action::kCount ? Type::u32 : Type::pred});
  return {action, aligned};
}

void barrier(Instruction& in) {
  if (in.opcode() == "bar" && in.take("warp")) {
    in.require_any({"sync"});
    emit_collective(in.b, in.read(0, Type::b32), [](Warp&, const Op&, Mask, void*) {});
    return;
  }
  const BarrierForm form = take_barrier_form(in);
  size_t next = form.reduces() ? 1 : 0;
  const Row number = in.read(next++, Type::u32);
  const bool counted =
      form.action == BarrierForm::Action::kArrive || in.operand_count() > (form.reduces() ? 3 : 1);
  const Row threads = counted ? in.read(next++, Type::u32) : Row{};
  const Row predicate = form.reduces() ? in.read(next, Type::pred) : Row{};
  const Handler arrive = [](Warp& warp, const Op&, Mask, void*) { warp.wait(Path::Wait::kBarrier); };
  in.b.emit(Op::Kind::kControl, arrive, {number, threads, predicate}).with(form);
  if (form.reduces()) in.write(in.b.result(false));
}

constexpr Opcode kControlOpcodes[] = {
    {"bra", bra},   {"bar", barrier}, {"barrier", barrier},     {"exit", exit_thread},
    {"trap", trap}, {"brx", brx},     {"nanosleep", nanosleep}, {"griddepcontrol", griddepcontrol},
};

}  // namespace

Opcodes control_opcodes() { return kControlOpcodes; }

}  // namespace softgpu
