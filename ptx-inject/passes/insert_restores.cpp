#include <algorithm>
#include <cstddef>
#include <map>

#include "ptx-inject/abi.h"
#include "ptx-inject/passes/control.h"
#include "ptx-inject/passes/passes.h"

// A resumed thread enters each loop around its site through the loop's header. A jump into the middle would
// make the flow irreducible, and ptxas would answer by duplicating code, aligned instructions too.
namespace hkc::ptx {
namespace {

Operand load_work(Code& code) { return load_field(code, load_control(code), offsetof(abi::Control, work)); }

Operand load_slot_address(Code& code) {
  const Operand slots = load_field(code, load_work(code), offsetof(abi::WorkList, slots));
  return load_field(code, code.make("mad.wide.u32", {code.special("%ctaid.x"), sizeof(uint64_t), slots}), 0);
}

RegisterId first_result(const Instruction& instruction) {
  RegisterId first = kNoRegister;
  for_each_result(instruction, [&](RegisterId reg) { first = std::min(first, reg); });
  return first;
}

class RestoreInserter {
 public:
  RestoreInserter(Routine& kernel, const Safepoints& safepoints, const Slot& slot)
      : kernel_(kernel),
        sites_(safepoints.sites),
        slot_(slot),
        is_hoisted_(kernel.head.registers.size()),
        warps_stay_whole_(std::ranges::none_of(sites_, [](const Site& site) {
          return site.pacing && !site.parks && site.group == Group::thread;
        })) {}

  void run() {
    // The entry sets up the polls, and runs for all threads.
    const BlockId entry = kernel_.entry;
    hoist_free_values();
    Code code(kernel_, entry);
    const Operand saved = code.make("ld.global.u32", {at(load_work(code), offsetof(abi::WorkList, saved))});
    resuming_ = code.make("setp.lt.u32", {code.special("%ctaid.x"), saved});

    std::vector<size_t> all;
    for (size_t i = 0; i < sites_.size(); ++i)
      if (!sites_[i].parks) all.push_back(i);
    const BlockId memory = kernel_.add_block(kColdPlace, add_dispatch(all, 0, false));
    restore_memory(memory);
    code.branch(when(resuming_), memory);
    kernel_.blocks[entry].uniform_branch = true;
  }

 private:
  // Parameters, constants and special registers need no register, as long as ptxas sees that they are the
  // same on every path. So they are read once, on entry.
  void hoist_free_values() {
    std::vector<Instruction> hoisted;
    for (const Site& site : sites_) {
      for (const Instruction& step : site.recipe) {
        bool is_free = step.is("ld") || step.is("mov") || step.is("cvta");
        for_each_input(step, [&](RegisterId reg) { is_free &= is_hoisted_[reg]; });
        if (!is_free || is_hoisted(step)) continue;
        for_each_result(step, [&](RegisterId reg) { is_hoisted_[reg] = true; });
        hoisted.push_back(step);
      }
    }
    for (Block& block : kernel_.blocks)
      std::erase_if(block.code, [&](const Instruction& instruction) { return is_hoisted(instruction); });
    Code code(kernel_, kernel_.entry);
    for (Instruction& instruction : hoisted) code.add(std::move(instruction));
  }

  bool is_hoisted(const Instruction& instruction) const {
    const RegisterId reg = first_result(instruction);
    return reg != kNoRegister && is_hoisted_[reg];
  }

  void restore_memory(BlockId block) {
    Code code(kernel_, block);
    const Operand address = load_slot_address(code);
    if (slot_.holds_shared()) {
      slot_.move_shared(code, Direction::restore, address, code.thread_id(), code.thread_count());
      code.run("barrier.sync", {0});
    }
    const Operand rows = slot_.rows_of_thread(code, address);
    code.run("ret", {}, when(code.make("setp.eq.u32", {code.make("ld.global.u32", {at(rows)}), 0})));
    slot_.move_local(code, Direction::restore, rows);
  }

  // Sends a thread that is within `depth` loops on towards its site, which is one of `indices`. The threads
  // of a gathering go there as one, and only then part ways by the number that each has `parked`.
  BlockId add_dispatch(const std::vector<size_t>& indices, size_t depth, bool parked) {
    const BlockId first = kernel_.add_block(kColdPlace);
    Code code(kernel_, first);
    const Operand rows = slot_.rows_of_thread(code, load_slot_address(code));
    const Operand number = parked ? code.make("ld.local.u32", {slot_.parked_number(code)})
                                  : code.make("ld.global.u32", {at(rows)});
    const bool is_uniform = warps_stay_whole_ && !parked;

    std::map<BlockId, std::vector<size_t>> deeper;
    BlockId test = first;
    for (const size_t i : indices) {
      const Site& site = sites_[i];
      BlockId target = kNoBlock;
      if (site.within.size() != depth) {
        target = site.within[depth];
        deeper[target].push_back(i);
      } else {
        target =
            site.gathers && !parked ? add_dispatch(gathering_at(i), depth, true) : add_restore(site, rows);
      }
      if (i == indices.back()) {
        kernel_.blocks[test].next = target;
        break;
      }
      const BlockId next = kernel_.add_block(kColdPlace);
      Code choice(kernel_, test);
      choice.branch(when(choice.make("setp.eq.u32", {number, i + 1})), target);
      kernel_.blocks[test].uniform_branch = is_uniform;
      kernel_.blocks[std::exchange(test, next)].next = next;
    }
    for (const auto& [header, inner] : deeper) {
      kernel_.move_block(header);
      Code(kernel_, header).branch(when(resuming_), add_dispatch(inner, depth + 1, parked));
      kernel_.blocks[header].uniform_branch = is_uniform;
    }
    return first;
  }

  std::vector<size_t> gathering_at(size_t place) const {
    std::vector<size_t> indices{place};
    while (indices.back() + 1 < sites_.size() && sites_[indices.back() + 1].parks)
      indices.push_back(indices.back() + 1);
    return indices;
  }

  BlockId add_restore(const Site& site, const Operand& rows) {
    const BlockId block = kernel_.add_block(kColdPlace, site.resume_at);
    Code code(kernel_, block);
    code.run("mov.pred", {resuming_, 0});
    if (site.parks) {
      slot_.park_registers(code, Direction::restore, site);
    } else {
      slot_.move_registers(code, Direction::restore, rows, site);
    }
    for (const Instruction& step : site.recipe)
      if (!is_hoisted(step)) code.add(step);
    return block;
  }

  Routine& kernel_;
  const std::vector<Site>& sites_;
  const Slot& slot_;
  std::vector<bool> is_hoisted_;
  bool warps_stay_whole_;
  Operand resuming_;
};

}  // namespace

void insert_restores(Routine& kernel, const Safepoints& safepoints, const Slot& slot) {
  RestoreInserter(kernel, safepoints, slot).run();
}

}  // namespace hkc::ptx
