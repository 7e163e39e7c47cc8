#include <cstddef>

#include "ptx-inject/abi.h"
#include "ptx-inject/passes/abi_access.h"
#include "ptx-inject/passes/passes.h"

// A gate has two parts. The quick test compares a random word with Control::poll_threshold, and fails always
// while a stop is published and rarely otherwise. The closer look, which is cold, then asks whether the
// launch is skipped, whether the mailbox has a stop that the Control lacks, and whether this launch is to
// stop.
namespace hkc::ptx {
namespace {

// Some warps may be here while others are not, so there is no barrier.
void pass_stop_on(Builder& code, const Operand& control, const Operand& stop, const Operand& seq) {
  const Operand is_first = code.make("setp.eq.u32", {code.special("%laneid"), 0});
  skip_later_launches(code, control, when(code.make("setp.le.and.u32", {stop, seq, is_first})));
}

// If this CTA is among those that must start, tells the host that it has. Returns whether it is a late one.
Operand report_start(Builder& code, const Operand& control) {
  const Operand work = load_field(code, control, offsetof(abi::Control, work));
  const Operand cta = code.special("%ctaid.x");
  const Operand must_start = code.make("ld.global.u32", {at(work, offsetof(abi::WorkList, must_start))});
  const Operand is_late = code.make("setp.ge.u32", {cta, must_start});
  const Operand marks = load_field(code, work, offsetof(abi::WorkList, started));
  const Operand is_silent = code.make("setp.ne.or.u32", {code.thread_id(), 0, is_late});
  code.emit("st.volatile.global.u8", {at(code.make("mad.wide.u32", {cta, 1, marks})), 1}, unless(is_silent));
  return is_late;
}

// The CTA starts only if none of its threads `declines`.
void vote_on_start(Routine& kernel, BlockId block, const Operand& control, const Operand& declines) {
  Builder code(kernel, block);
  const Operand stops = code.make("bar.red.or.pred", {0, declines});
  const BlockId decline = kernel.add_block(kColdPlace);
  code.branch(when(stops), decline);
  kernel.blocks[block].uniform_branch = true;

  Builder record(kernel, decline);
  record.emit("ret", {}, when(record.make("setp.ne.u32", {record.thread_id(), 0})));
  const Operand declined = load_mailbox_field(record, control, offsetof(abi::Mailbox, declined));
  const Operand mark = record.make("add.u64", {declined, record.make("cvt.u64.u32", {record.cta_id()})});
  record.emit("st.global.u8", {at(mark), 1});
  skip_later_launches(record, control, {});
  record.emit("ret");
}

}  // namespace

void insert_gates(const Module& module, Routine& kernel, Gate gate) {
  const bool may_decline = gate != Gate::none_may_decline;
  const BlockId start = kernel.entry;
  const BlockId quick_test = kernel.prepend_block();
  const BlockId closer_look = kernel.add_block(kColdPlace, start);

  const auto load = [&](Builder& code, const Operand& control, uint64_t offset) {
    return code.make(targets_volta(module) ? "ld.relaxed.gpu.global.u32" : "ld.volatile.global.u32",
                     {at(control, offset)});
  };

  // Nearly every CTA just starts, so one comparison stands for all the questions of the closer look.
  Builder code(kernel, quick_test);
  const Operand control = code.make("ld.param.u64", {Operand::of_address(kControlParameter)});
  const Operand is_late = gate == Gate::late_ones_may_decline ? report_start(code, control) : Operand();
  const Operand word = draw_word(code);
  Operand unusual =
      code.make("setp.ge.u32", {word, load(code, control, offsetof(abi::Control, poll_threshold))});
  if (may_decline) unusual = code.make("bar.red.or.pred", {0, unusual});
  code.branch(when(unusual), closer_look);
  kernel.blocks[quick_test].uniform_branch = may_decline;

  Builder closer(kernel, closer_look);
  const Operand seq = load_seq(closer);
  const Operand stop = load(closer, control, offsetof(abi::Control, stop_seq));
  const Operand skip = load(closer, control, offsetof(abi::Control, skip_from));
  closer.emit("ret", {}, when(closer.make("setp.le.u32", {skip, seq})));
  const Operand is_drawn = closer.make("setp.ge.u32", {word, abi::kIdlePollThreshold});
  consult_mailbox(closer, control, stop, closer.make("setp.gt.and.u32", {stop, seq, is_drawn}));
  if (gate == Gate::late_ones_may_decline) {
    vote_on_start(kernel, closer_look, control, closer.make("setp.le.and.u32", {stop, seq, is_late}));
  } else if (may_decline) {
    vote_on_start(kernel, closer_look, control, closer.make("setp.le.u32", {stop, seq}));
  } else {
    pass_stop_on(closer, control, stop, seq);
  }
}

}  // namespace hkc::ptx
