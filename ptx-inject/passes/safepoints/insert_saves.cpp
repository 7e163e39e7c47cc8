#include <algorithm>
#include <cstddef>

#include "ptx-inject/abi.h"
#include "ptx-inject/passes/abi_access.h"
#include "ptx-inject/passes/passes.h"

// A CTA that has stopped elects a leader, which takes a slot from the pool and tells the others its address.
// Each thread stores its registers and local memory, and all share the copying of shared memory. Any of the
// CTA's threads may have exited, and shared memory may be full, so they agree on everything by votes at
// barriers.
namespace hkc::ptx {
namespace {

// True in the live thread with the lowest id, which is found a bit at a time.
Operand elect_leader(Builder& code) {
  constexpr uint32_t kTopBit = 512;
  constexpr uint32_t kOut = ~uint32_t{0};
  const Operand id = code.thread_id();
  const Operand bit = code.make("mov.u32", {kTopBit});
  const std::string again = code.start_loop();
  const Operand own_bit = code.make("and.b32", {id, bit});
  const Operand someone_lacks_it = any_in_cta(code, code.make("setp.eq.u32", {own_bit, 0}));
  code.emit("mov.u32", {id, kOut}, when(code.make("setp.ne.and.u32", {own_bit, 0, someone_lacks_it})));
  code.emit("shr.u32", {bit, bit, 1});
  code.jump(again, when(code.make("setp.ne.u32", {bit, 0})));
  return code.make("setp.ne.u32", {id, kOut});
}

// Sets `address` to that of a new slot, or to 0 if there is no room.
void take_slot(Builder& code, const Slot& slot, const Operand& address) {
  const Operand leads = elect_leader(code);
  const Operand control = load_control(code);
  const Operand bytes = slot.bytes(code);
  // No CTA may start in the place of one that has saved itself, or the pool could hold too few slots.
  zero_poll_threshold(code, control, when(leads));
  code.emit("membar.gl");
  const Operand counter = load_mailbox_field(code, control, offsetof(abi::Mailbox, pool_used), leads);
  code.emit("atom.global.add.u64", {address, at(counter), code.make("selp.u64", {bytes, 0, leads})});
  const Operand end = code.make("add.u64", {address, bytes});
  const Operand room = load_mailbox_field(code, control, offsetof(abi::Mailbox, pool_bytes), leads);
  const Operand fits = code.make("setp.le.and.u64", {end, room, leads});
  code.emit("add.u64",
            {address, address, load_mailbox_field(code, control, offsetof(abi::Mailbox, pool), leads)});
  code.emit("selp.u64", {address, address, 0, fits});
  code.emit("red.global.or.b32", {at(control, offsetof(abi::Control, pool_is_full)), 1},
            when(code.make("xor.pred", {leads, fits})));
  broadcast(code, address);
}

struct Ranking {
  Operand rank;
  Operand count;
};

// Numbers the live threads from 0: those of the warps before this one, plus the lanes before this one.
Ranking rank_threads(Builder& code) {
  const Operand yes = code.make("mov.pred", {1});
  const Operand own_start = code.make("and.b32", {code.thread_id(), ~uint32_t{31}});
  const Operand lanes = code.make("vote.sync.ballot.b32", {yes, -1});
  const Operand rank = code.make("popc.b32", {code.make("and.b32", {lanes, code.special("%lanemask_lt")})});
  const Operand start = code.make("mov.u32", {0});
  const Operand threads = code.thread_count();
  const std::string again = code.start_loop();
  const Operand in_warp =
      code.make("barrier.red.popc.u32", {0, code.make("setp.eq.u32", {own_start, start})});
  code.emit("add.u32", {rank, rank, in_warp}, when(code.make("setp.gt.u32", {own_start, start})));
  code.emit("add.u32", {start, start, 32});
  code.jump(again, when(code.make("setp.lt.u32", {start, threads})));
  return {rank, code.make("barrier.red.popc.u32", {0, yes})};
}

// The part of a save that needs none of the kernel's registers. Each site has its own copy: if the ways out
// of two loops met in one tail, ptxas would take that for the place where their lanes come together, and
// would no longer join them after a divergent loop or branch.
void finish_save(Builder& code, Traits traits, const Slot& slot, const Operand& address) {
  if (traits & kAsyncCopy) code.emit("cp.async.wait_all");
  slot.move_local(code, Direction::save, slot.rows_of_thread(code, address));
  const auto [rank, count] = rank_threads(code);
  slot.move_shared(code, Direction::save, address, rank, count);

  code.emit("ret", {}, when(code.make("setp.ne.u32", {rank, 0})));
  const Operand control = load_control(code);
  code.emit("st.global.u64", {at(address, offsetof(abi::SlotHeader, bytes)), slot.bytes(code)});
  code.emit("st.global.u64", {at(address, offsetof(abi::SlotHeader, control)), control});
  code.emit("st.global.u64",
            {at(address, offsetof(abi::SlotHeader, cta)), code.make("cvt.u64.u32", {code.cta_id()})});
  if (traits & kClock)
    code.emit("st.global.u64", {at(address, offsetof(abi::SlotHeader, clock)), read_clock(code)});
  skip_later_launches(code, control, {});
  code.emit("ret");
}

}  // namespace

void insert_saves(Routine& kernel, const Safepoints& safepoints, const Slot& slot) {
  // A tail copies each variable. So that a kernel with very many of both can't grow by their product, its
  // last sites share one.
  constexpr size_t kLeastTails = 64;
  constexpr size_t kUsualVariables = 8;
  size_t tails_left =
      kLeastTails + safepoints.sites.size() * kUsualVariables / std::max<size_t>(slot.variables(), 1);
  BlockId tail = kNoBlock;
  Operand address;
  for (size_t i = 0; i < safepoints.sites.size(); ++i) {
    const Site& site = safepoints.sites[i];
    if (site.parks) continue;
    const BlockId store = kernel.add_block(kColdPlace);
    if (tails_left != 0) {
      --tails_left;
      tail = kernel.add_block(kColdPlace);
      Builder code(kernel, tail);
      address = code.fresh(Type::b64);
      finish_save(code, kernel.traits, slot, address);
    }
    kernel.blocks[store].next = tail;
    Builder ask(kernel, site.stopped);
    take_slot(ask, slot, address);
    const Operand has_none = ask.make("setp.eq.u64", {address, 0});
    // The vote only shows ptxas that the warp goes back as one.
    ask.branch(when(any_in_warp(ask, has_none)), site.gathers ? site.without_slot : site.resume_at);
    kernel.blocks[site.stopped].next = store;
    kernel.blocks[site.stopped].uniform_branch = true;

    Builder code(kernel, store);
    const Operand rows = slot.rows_of_thread(code, address);
    code.emit("st.global.u32", {at(rows), i + 1});
    slot.move_registers(code, Direction::save, rows, site);
  }
}

}  // namespace hkc::ptx
