#include <cstddef>

#include "ptx-inject/abi.h"
#include "ptx-inject/passes/abi_access.h"
#include "ptx-inject/passes/passes.h"

namespace hkc::ptx {
namespace {

// Some warps may be here while others are not, so there is no barrier.
void pass_stop_on(Code& code, const Operand& control, const Operand& stop, const Operand& seq) {
  const Operand is_first = code.make("setp.eq.u32", {code.special("%laneid"), 0});
  skip_later_launches(code, control, when(code.make("setp.le.and.u32", {stop, seq, is_first})));
}

// Tells the host if this CTA is one that has a seat, and returns whether it is not.
Operand take_seat(Code& code, const Operand& control) {
  const Operand work = load_field(code, control, offsetof(abi::Control, work));
  const Operand cta = code.special("%ctaid.x");
  const Operand seats = code.make("ld.global.u32", {at(work, offsetof(abi::WorkList, must_start))});
  const Operand has_none = code.make("setp.ge.u32", {cta, seats});
  const Operand marks = load_field(code, work, offsetof(abi::WorkList, started));
  const Operand is_silent = code.make("setp.ne.or.u32", {code.thread_id(), 0, has_none});
  code.run("st.volatile.global.u8", {at(code.make("mad.wide.u32", {cta, 1, marks})), 1}, unless(is_silent));
  return has_none;
}

// The CTA starts only if none of its threads `declines`.
void vote_on_start(Routine& kernel, BlockId block, const Operand& control, const Operand& declines) {
  Code code(kernel, block);
  const Operand stops = code.make("bar.red.or.pred", {0, declines});
  const BlockId decline = kernel.add_block(kColdPlace);
  code.branch(when(stops), decline);
  kernel.blocks[block].uniform_branch = true;

  Code record(kernel, decline);
  record.run("ret", {}, when(record.make("setp.ne.u32", {record.thread_id(), 0})));
  const Operand declined = load_mailbox_field(record, control, offsetof(abi::Mailbox, declined));
  const Operand mark = record.make("add.u64", {declined, record.make("cvt.u64.u32", {record.cta_id()})});
  record.run("st.global.u8", {at(mark), 1});
  skip_later_launches(record, control, {});
  record.run("ret");
}

}  // namespace

void insert_gates(Routine& kernel, Declining declining, bool is_volta) {
  const bool may_decline = declining != Declining::none;
  const BlockId start = kernel.entry;
  const BlockId gate = kernel.prepend_block();
  const BlockId closer_look = kernel.add_block(kColdPlace, start);

  const auto load = [&](Code& code, const Operand& control, uint64_t offset) {
    return code.make(is_volta ? "ld.relaxed.gpu.global.u32" : "ld.volatile.global.u32",
                     {at(control, offset)});
  };

  // One comparison covers both gates and the mailbox, since nearly every CTA passes all three.
  Code code(kernel, gate);
  const Operand control = code.make("ld.param.u64", {Operand::of_address(kControlParameter)});
  const Operand has_no_seat = declining == Declining::unseated ? take_seat(code, control) : Operand();
  const Operand word = draw_word(code);
  Operand unusual =
      code.make("setp.ge.u32", {word, load(code, control, offsetof(abi::Control, poll_threshold))});
  if (may_decline) unusual = code.make("bar.red.or.pred", {0, unusual});
  code.branch(when(unusual), closer_look);
  kernel.blocks[gate].uniform_branch = may_decline;

  Code closer(kernel, closer_look);
  const Operand seq = load_seq(closer);
  const Operand stop = load(closer, control, offsetof(abi::Control, stop_seq));
  const Operand skip = load(closer, control, offsetof(abi::Control, skip_from));
  closer.run("ret", {}, when(closer.make("setp.le.u32", {skip, seq})));
  const Operand is_drawn = closer.make("setp.ge.u32", {word, abi::kIdlePollThreshold});
  consult_mailbox(closer, control, stop, closer.make("setp.gt.and.u32", {stop, seq, is_drawn}));
  if (declining == Declining::unseated) {
    vote_on_start(kernel, closer_look, control, closer.make("setp.le.and.u32", {stop, seq, has_no_seat}));
  } else if (may_decline) {
    vote_on_start(kernel, closer_look, control, closer.make("setp.le.u32", {stop, seq}));
  } else {
    pass_stop_on(closer, control, stop, seq);
  }
}

}  // namespace hkc::ptx
