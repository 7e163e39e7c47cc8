// Calls and returns. Arguments and results are copied between the local memory of the two frames.

#include <algorithm>

#include "softgpu/engine/fault.h"
#include "softgpu/engine/isa/common.h"
#include "softgpu/engine/isa/system_calls.h"

namespace softgpu {
namespace {

struct CallSite {
  u32 signature = 0;  // In Code::calls.
  u32 callee = 0;     // Unless in[0] holds its address.
};

void copy_slots(Warp& warp, Mask lanes, const Frame& to_frame, const std::vector<Slot>& to,
                const Frame& from_frame, const std::vector<Slot>& from) {
  for (size_t i = 0; i < std::min(to.size(), from.size()); ++i) {
    const u32 size = std::min(to[i].size, from[i].size);
    for_lanes(lanes, [&](u32 lane) {
      std::byte* local = warp.stack.local(lane);
      std::memcpy(local + to_frame.local_base + to[i].offset, local + from_frame.local_base + from[i].offset,
                  size);
    });
  }
}

const Signature& signature_at(const Frame& caller, const Op& call) {
  return caller.code->calls[call.detail<CallSite>().signature];
}

void enter(Warp& warp, const Op& op, Mask lanes, u32 callee) {
  const ptx::Function& function = warp.grid.program.source().functions[callee];
  Frame& caller = warp.frame();
  const Signature& site = signature_at(caller, op);
  if (function.is_kernel || site.parameters.size() != function.parameters.size()) {
    fault(Trap::Kind::kIllegalInstruction, first_lane(lanes), "the call does not suit {}", function.name);
  }
  if (!function.defined) {
    make_system_call(warp, function.name, site, lanes);
    warp.park(warp.current().continued(&op + 1, lanes));
    return;
  }
  const Code& code = warp.grid.program.code(callee);
  Frame& frame = warp.stack.push(code, &caller, &op, lanes, warp.grid.random);
  copy_slots(warp, lanes, frame, code.signature.parameters, caller, site.parameters);
  warp.park({code.ops.data(), &frame, lanes, code.ops[0].rank});
}

void call_directly(Warp& warp, const Op& op, Mask lanes, void*) {
  enter(warp, op, lanes, op.detail<CallSite>().callee);
}

void call_indirectly(Warp& warp, const Op& op, Mask lanes, void*) {
  const u64* addresses = warp.row<u64>(op.in[0]);
  while (lanes != 0) {
    const u64 address = addresses[first_lane(lanes)];
    const std::optional<u32> callee = warp.grid.program.function_at(address);
    if (!callee)
      fault(Trap::Kind::kIllegalInstruction, first_lane(lanes), "call to {:#x}, which is no function",
            address);
    Mask group = 0;
    for_lanes(lanes, [&](u32 lane) { group |= Mask{addresses[lane] == address} << lane; });
    enter(warp, op, group, *callee);
    lanes &= ~group;
  }
}

void leave(Warp& warp, const Op&, Mask lanes, void*) {
  Frame& frame = warp.frame();
  if (!frame.caller) return warp.exit(lanes);
  Frame& caller = *frame.caller;
  copy_slots(warp, lanes, caller, signature_at(caller, *frame.call).results, frame,
             frame.code->signature.results);
  warp.park({frame.call + 1, &caller, lanes, frame.call[1].rank});
  warp.stack.pop(frame, lanes);
}

// A register or a constant in a call's lists goes through a slot of its own, as a .param variable would.
Type slot_type(Instruction& in, const Operand& operand) {
  const bool narrow =
      operand.kind == Operand::Kind::f32 ||
      (operand.kind == Operand::Kind::reg && !is_wide(in.b.function.registers.at(operand.reg).type));
  return narrow ? Type::b32 : Type::b64;
}

std::vector<Slot> slots_of(Instruction& in, std::span<const Operand> operands) {
  std::vector<Slot> slots;
  for (const Operand& operand : operands) {
    const std::optional<Slot> named =
        operand.kind == Operand::Kind::symbol ? in.b.find_slot(operand.name) : std::nullopt;
    if (operand.kind == Operand::Kind::symbol && !named)
      unsupported(fmt::format("{} is no parameter", operand.name));
    slots.push_back(named ? *named : in.b.add_slot({.type = slot_type(in, operand)}));
  }
  return slots;
}

std::span<const Operand> take_list(Instruction& in, size_t& next) {
  if (next >= in.operand_count() || in.operand(next).kind != Operand::Kind::list) return {};
  return in.operand(next++).elements;
}

void call(Instruction& in) {
  Builder& b = in.b;
  size_t next = 0;
  const std::span<const Operand> results = take_list(in, next);
  const Operand& callee = in.operand(next++);
  const std::span<const Operand> arguments = take_list(in, next);

  CallSite site{.signature = static_cast<u32>(b.code.calls.size())};
  const Signature& slots =
      b.code.calls.emplace_back(Signature{slots_of(in, results), slots_of(in, arguments)});
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (arguments[i].kind == Operand::Kind::symbol) continue;
    const Type type = slot_type(in, arguments[i]);
    const std::array value = {in.read(arguments[i], type)};
    emit_store(b, b.address_of(slots.parameters[i]), type, value);
  }
  if (callee.kind == Operand::Kind::reg) {
    in.operand(next);  // The prototype, or the list of possible callees.
    b.emit(Op::Kind::kControl, call_indirectly, {in.read(callee, Type::u64)}).with(site);
  } else {
    const std::optional<u32> function = b.program.find_function(callee.name);
    if (!function) unsupported(fmt::format("{} is no function", callee.name));
    site.callee = *function;
    b.emit(Op::Kind::kControl, call_directly).with(site);
  }
  b.last().uniform = in.take("uni");
  for (size_t i = 0; i < results.size(); ++i) {
    if (results[i].kind == Operand::Kind::symbol) continue;
    in.write(results[i], emit_load(b, b.address_of(slots.results[i]), slot_type(in, results[i]))[0]);
  }
}

void ret(Instruction& in) {
  emit_return(in.b);
  in.b.last().uniform = in.take("uni");
}

constexpr Opcode kCallOpcodes[] = {{"call", call}, {"ret", ret}};

}  // namespace

Opcodes call_opcodes() { return kCallOpcodes; }

void emit_prologue(Builder& b) {
  for (size_t i = 0; i < b.code.signature.parameters.size(); ++i) {
    const ptx::Variable& parameter = b.function.parameters[i];
    if (parameter.reg == ptx::kNoRegister) continue;
    if (parameter.type == Type::pred || parameter.lanes > 1) unsupported("the type of a register parameter");
    b.begin_instruction(b.function.line, {});
    b.copy(b.register_row(parameter.reg),
           emit_load(b, b.address_of(b.code.signature.parameters[i]), parameter.type)[0]);
  }
}

void emit_return(Builder& b) {
  for (size_t i = 0; i < b.code.signature.results.size(); ++i) {
    const ptx::Variable& result = b.function.results[i];
    if (result.reg == ptx::kNoRegister) continue;
    if (result.type == Type::pred || result.lanes > 1) unsupported("the type of a register result");
    emit_store(b, b.address_of(b.code.signature.results[i]), result.type,
               std::array{b.register_row(result.reg)});
  }
  b.emit(Op::Kind::kControl, leave).ends_path = true;
}

}  // namespace softgpu
