#include "ptx-inject/passes/abi_access.h"

#include <cstddef>

#include "ptx-inject/abi.h"

namespace hkc::ptx {

namespace {

static_assert(sizeof(abi::Mailbox) <= sizeof(abi::Control) &&
              offsetof(abi::Mailbox, stop_seq) == offsetof(abi::Control, stop_seq) &&
              offsetof(abi::Mailbox, poll_threshold) == offsetof(abi::Control, poll_threshold) &&
              offsetof(abi::Mailbox, pool_used) == offsetof(abi::Control, dummy_pool_used) &&
              offsetof(abi::Control, skip_from) == abi::kStopBytes);

// A load that is not wanted goes to the Control instead, which is near.
Operand mailbox_or_control(Builder& code, const Operand& control, const std::optional<Operand>& wanted) {
  Operand mailbox = load_field(code, control, offsetof(abi::Control, mailbox));
  return wanted ? code.make("selp.u64", {mailbox, control, *wanted}) : mailbox;
}

}  // namespace

Operand hidden_zero(Builder& code) { return code.make("shr.u32", {code.special("%dynamic_smem_size"), 31}); }

// Without the offset, ptxas would keep the gate's copy in registers throughout.
Operand load_control(Builder& code) {
  const Operand zero = hidden_zero(code);
  const Operand parameter = code.make("mov.u64", {Operand::of_symbol(kControlParameter)});
  return code.make("ld.param.u64", {at(code.make("mad.wide.u32", {zero, 8, parameter}))});
}

Operand load_seq(Builder& code) { return code.make("ld.param.u32", {Operand::of_address(kSeqParameter)}); }

Operand load_field(Builder& code, const Operand& structure, uint64_t offset) {
  return code.make("ld.global.u64", {at(structure, offset)});
}

Operand load_mailbox_field(Builder& code, const Operand& control, uint64_t offset,
                           const std::optional<Operand>& wanted) {
  return code.make("ld.volatile.global.u64", {at(mailbox_or_control(code, control, wanted), offset)});
}

void zero_poll_threshold(Builder& code, const Operand& control, Guard guard) {
  code.emit("red.global.min.u32", {at(control, offsetof(abi::Control, poll_threshold)), 0}, guard);
}

Operand read_clock(Builder& code) { return code.make("mov.u64", {Operand::of_special("%clock64")}); }

Operand draw_word(Builder& code) {
  constexpr uint32_t kGoldenRatio = 0x9e3779b1;
  return code.make("mul.lo.u32", {code.special("%clock"), kGoldenRatio});
}

void consult_mailbox(Builder& code, const Operand& control, const Operand& stop, const Operand& wanted) {
  const Operand mailbox = mailbox_or_control(code, control, wanted);
  const Operand asked = code.make("ld.volatile.global.u32", {at(mailbox, offsetof(abi::Mailbox, stop_seq))});
  const Operand is_news = code.make("setp.lt.and.u32", {asked, stop, wanted});
  code.emit("red.global.min.u32", {at(control, offsetof(abi::Control, stop_seq)), asked}, when(is_news));
  zero_poll_threshold(code, control, when(is_news));
  code.emit("min.u32", {stop, stop, asked});
}

Operand is_asked_to_stop(Builder& code, const Operand& control) {
  constexpr uint32_t kMailboxWords = 0xf8000000;  // From here up: one poll in 32 crosses the bus.
  const Operand stop =
      code.make("ld.relaxed.gpu.global.u32", {at(control, offsetof(abi::Control, stop_seq))});
  consult_mailbox(code, control, stop, code.make("setp.ge.u32", {draw_word(code), kMailboxWords}));
  return code.make("setp.le.u32", {stop, load_seq(code)});
}

Operand any_in_cta(Builder& code, const Operand& vote) { return code.make("barrier.red.or.pred", {0, vote}); }

Operand any_in_warp(Builder& code, const Operand& vote) {
  return code.make("vote.sync.any.pred", {vote, -1});
}

Operand any_in_whole_warp(Builder& code, const Operand& vote) {
  const Operand here = code.make("activemask.b32", {});
  const Operand any = code.make("vote.sync.any.pred", {vote, here});
  const Operand before = code.make("and.b32", {code.thread_id(), ~uint32_t{31}});
  const Operand lanes = code.make("min.u32", {code.make("sub.u32", {code.thread_count(), before}), 32});
  return code.make("setp.eq.and.u32", {code.make("popc.b32", {here}), lanes, any});
}

void broadcast(Builder& code, const Operand& value) {
  const Operand left = code.make("mov.u32", {64});
  const std::string again = code.start_loop();
  const Operand top_bit = any_in_cta(code, code.make("setp.lt.s64", {value, 0}));
  code.emit("shl.b64", {value, value, 1});
  code.emit("or.b64", {value, value, 1}, when(top_bit));
  code.emit("sub.u32", {left, left, 1});
  code.jump(again, when(code.make("setp.ne.u32", {left, 0})));
}

void skip_later_launches(Builder& code, const Operand& control, Guard guard) {
  const Operand next = code.make("add.u32", {load_seq(code), 1});
  code.emit("red.global.min.u32", {at(control, offsetof(abi::Control, skip_from)), next}, guard);
  zero_poll_threshold(code, control, guard);
}

}  // namespace hkc::ptx
