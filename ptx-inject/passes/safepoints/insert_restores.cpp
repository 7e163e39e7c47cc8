#include <algorithm>
#include <cstddef>
#include <map>
#include <ranges>
#include <set>

#include "ptx-inject/abi.h"
#include "ptx-inject/passes/abi_access.h"
#include "ptx-inject/passes/passes.h"
#include "ptx-inject/passes/safepoints/branch_entries.h"

// A resumed thread enters each loop around its site through the loop's header. A jump into the middle would
// make the flow irreducible, and ptxas would answer by duplicating code, aligned instructions too. Outside
// loops it also passes the branches around its site, or ptxas would not join the lanes where their ways meet.
namespace hkc::ptx {
namespace {

Operand load_work(Builder& code) {
  return load_field(code, load_control(code), offsetof(abi::Control, work));
}

Operand load_slot_address(Builder& code) {
  const Operand slots = load_field(code, load_work(code), offsetof(abi::WorkList, slots));
  return load_field(code, code.make("mad.wide.u32", {code.special("%ctaid.x"), sizeof(uint64_t), slots}), 0);
}

RegisterId first_result(const Instruction& instruction) {
  RegisterId first = kNoRegister;
  for_each_result(instruction, [&](RegisterId reg) { first = std::min(first, reg); });
  return first;
}

// Has the lanes take each value that they all have from one of them. That changes nothing, but ptxas then
// knows it too, as it did in the original, and needs no convergence barriers for the branches that depend on
// it.
void show_uniform(Builder& code, const Site& site) {
  const Operand lane =
      code.make("bfind.u32", {code.make("vote.sync.ballot.b32", {code.make("mov.pred", {1}), -1})});
  const auto share = [&](const Operand& word) { code.emit("shfl.sync.idx.b32", {word, word, lane, 31, -1}); };
  for (const SavedRegister& saved : site.saved) {
    if (!saved.is_uniform) continue;
    const Operand reg = Operand::of_register(saved.reg);
    const Type type = code.type_of(saved.reg);
    if (type == Type::pred) {
      code.emit("vote.sync.any.pred", {reg, reg, -1});
    } else if (size_of(type) == 4) {
      share(reg);
    } else if (size_of(type) == 8) {
      const Operand halves = vector_of({code.fresh(Type::b32), code.fresh(Type::b32)});
      code.emit("mov.b64", {halves, reg});
      for (const Operand& half : halves.elements) share(half);
      code.emit("mov.b64", {reg, halves});
    }
  }
}

// By block: the innermost branch outside all loops whose ways have yet to meet there, and will meet before a
// site.
std::vector<BlockId> find_forks(const Flow& flow, const std::vector<Site>& sites) {
  std::vector<bool> leads_to_site(flow.successors.size());
  for (const Site& site : sites) leads_to_site[site.resume_at] = true;
  spread(leads_to_site, flow.predecessors, [](BlockId) { return true; });
  const Edges onward = flow.edges_into(leads_to_site);
  const std::vector<BlockId> join = flow.post_dominators(onward);
  std::vector<BlockId> forks(join.size(), kNoBlock);
  for (const BlockId block : flow.order | std::views::drop(1)) {
    const BlockId above = flow.dominator[block];
    BlockId fork = forks[above];
    const bool is_fork =
        onward[above].size() > 1 && flow.loop_of[above] == kNoLoop && join[above] != kNoBlock;
    if (is_fork && (fork == kNoBlock || join[fork] != join[above])) fork = above;
    while (fork != kNoBlock && join[fork] == block) fork = forks[fork];
    forks[block] = fork;
  }
  return forks;
}

class RestoreInserter {
 public:
  RestoreInserter(Routine& kernel, const Safepoints& safepoints, const Slot& slot)
      : kernel_(kernel),
        sites_(safepoints.sites),
        slot_(slot),
        is_hoisted_(kernel.head.registers.size()),
        warps_stay_whole_(std::ranges::none_of(sites_, [&](const Site& site) {
          // Lanes may meet at two different calls of grid.sync().
          if (site.grid_wait) return safepoints.sites.size() > 1;
          return site.pacing && !site.parks && site.group == Group::thread;
        })) {}

  void run() {
    // The entry sets up the polls, and runs for all threads.
    const BlockId entry = kernel_.entry;
    hoist_free_values();
    const Flow flow(kernel_);
    add_preheaders(flow);
    find_ways(flow, add_branch_entries(kernel_, sites_));
    for (const Site& site : sites_)
      if (site.gathers && site.outer_headers.empty()) show_uniform_after_vote(site);
    Builder code(kernel_, entry);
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
      for (const Instruction& step : site.rematerialized) {
        bool is_free = step.is("ld") || step.is("mov") || step.is("cvta");
        for_each_input(step, [&](RegisterId reg) { is_free &= is_hoisted_[reg]; });
        if (!is_free || is_hoisted(step)) continue;
        for_each_result(step, [&](RegisterId reg) { is_hoisted_[reg] = true; });
        hoisted.push_back(step);
      }
    }
    for (Block& block : kernel_.blocks)
      std::erase_if(block.code, [&](const Instruction& instruction) { return is_hoisted(instruction); });
    Builder code(kernel_, kernel_.entry);
    for (Instruction& instruction : hoisted) code.add(std::move(instruction));
  }

  bool is_hoisted(const Instruction& instruction) const {
    const RegisterId reg = first_result(instruction);
    return reg != kNoRegister && is_hoisted_[reg];
  }

  void find_ways(const Flow& flow, const std::map<Segment, BranchEntry>& entries) {
    const std::vector<BlockId> forks = find_forks(flow, sites_);
    for (size_t i = 0; i < sites_.size(); ++i) {
      std::vector<BlockId>& way = ways_.emplace_back();
      if (sites_[i].parks) {
        way.assign(ways_[i - 1].begin(), ways_[i - 1].end() - std::ssize(sites_[i - 1].outer_headers));
      } else {
        const std::vector<size_t> group = sites_[i].gathers ? gathering_at(i) : std::vector{i};
        for (BlockId fork = forks[sites_[i].resume_at]; fork != kNoBlock; fork = forks[fork])
          if (std::ranges::all_of(group, [&](size_t k) { return flow.dominates(fork, sites_[k].resume_at); }))
            way.insert(way.begin(), fork);
      }
      for (size_t depth = 0; depth < sites_[i].outer_headers.size(); ++depth) {
        way.push_back(sites_[i].outer_headers[depth]);
        const auto entry = entries.find(segment_of(sites_[i], depth));
        if (entry == entries.end()) continue;
        way.push_back(entry->second.start);
        ways_in_[entry->second.start] = entry->second.way_in;
      }
    }
  }

  // Any other value that both a restore and the kernel's own start compute would come into the loops as a
  // merge of the two, which ptxas can't fold into its uses. So each nest of loops gets a preheader,
  // in which such values are computed once more, for all threads.
  void add_preheaders(const Flow& flow) {
    std::map<LoopId, std::vector<const Site*>> nests;
    for (const Site& site : sites_) {
      LoopId loop = flow.loop_of[site.resume_at];
      while (loop != kNoLoop && flow.loops[loop].parent != kNoLoop) loop = flow.loops[loop].parent;
      if (loop != kNoLoop) nests[loop].push_back(&site);
    }
    for (const auto& [loop, sites] : nests) {
      const BlockId header = flow.loops[loop].header;
      const auto enters_at_header = [&](const Site* site) {
        return (site->outer_headers.empty() ? site->resume_at : site->outer_headers[0]) == header;
      };
      if (!std::ranges::all_of(sites, enters_at_header)) continue;
      const BlockId preheader = kernel_.add_block(kernel_.blocks[header].place - 1, header);
      for (const BlockId source : flow.predecessors[header])
        if (!flow.contains(loop, source)) kernel_.blocks[source].retarget(header, preheader);
      ways_in_[header] = preheader;
      preheaders_[header] = fill_preheader(preheader, flow.loops[loop], sites);
    }
  }

  // Returns the registers that it computes: those that the nest does not write.
  std::set<RegisterId> fill_preheader(BlockId preheader, const Loop& nest,
                                      const std::vector<const Site*>& sites) {
    std::set<RegisterId> written;
    for (const BlockId block : nest.blocks)
      for (const Instruction& instruction : kernel_.blocks[block].code)
        for_each_result(instruction, [&](RegisterId reg) { written.insert(reg); });
    const bool is_restored_first = sites.size() == 1 && sites[0]->outer_headers.empty();
    std::set<RegisterId> computed;
    for (const Site* site : sites) {
      for (const Instruction& step : site->rematerialized) {
        bool belongs = !is_hoisted(step) && !computed.contains(first_result(step)) &&
                       !written.contains(first_result(step));
        for_each_input(step, [&](RegisterId reg) {
          belongs &= is_hoisted_[reg] || computed.contains(reg) ||
                     (is_restored_first && std::ranges::count(site->saved, reg, &SavedRegister::reg) != 0);
        });
        if (!belongs) continue;
        for_each_result(step, [&](RegisterId reg) { computed.insert(reg); });
        Builder(kernel_, preheader).add(step);
      }
    }
    return computed;
  }

  // The threads of a gathering are restored apart, and are next together past its vote.
  void show_uniform_after_vote(const Site& site) {
    const BlockId vote = kernel_.blocks[site.resume_at].next;
    const BlockId rest = kernel_.blocks[vote].next;
    kernel_.move_block(rest);
    Builder code(kernel_, rest);
    show_uniform(code, site);
    for (const Instruction& step : site.rematerialized)
      if (!is_hoisted(step)) code.add(step);
  }

  BlockId way_into(BlockId block) const { return ways_in_.contains(block) ? ways_in_.at(block) : block; }

  void restore_memory(BlockId block) {
    Builder code(kernel_, block);
    const Operand address = load_slot_address(code);
    if (slot_.holds_shared()) {
      slot_.move_shared(code, Direction::restore, address, code.thread_id(), code.thread_count());
      code.emit("barrier.sync", {0});
    }
    const Operand rows = slot_.rows_of_thread(code, address);
    code.emit("ret", {}, when(code.make("setp.eq.u32", {code.make("ld.global.u32", {at(rows)}), 0})));
    slot_.move_local(code, Direction::restore, rows);
  }

  // Sends a thread that has passed `depth` blocks of its way on towards its site, which is one of `indices`.
  // The threads of a gathering go there as one, and only then part ways by the number that each has `parked`.
  BlockId add_dispatch(const std::vector<size_t>& indices, size_t depth, bool parked) {
    const BlockId first = kernel_.add_block(kColdPlace);
    Builder code(kernel_, first);
    const Operand rows = slot_.rows_of_thread(code, load_slot_address(code));
    const Operand number = parked ? code.make("ld.local.u32", {slot_.parked_number(code)})
                                  : code.make("ld.global.u32", {at(rows)});
    const bool is_uniform = warps_stay_whole_ && !parked;

    std::map<BlockId, std::vector<size_t>> deeper;
    BlockId test = first;
    for (const size_t i : indices) {
      const Site& site = sites_[i];
      BlockId target = kNoBlock;
      if (ways_[i].size() != depth) {
        target = ways_[i][depth];
        deeper[target].push_back(i);
        target = way_into(target);
      } else {
        target =
            site.gathers && !parked ? add_dispatch(gathering_at(i), depth, true) : add_restore(site, rows);
      }
      if (i == indices.back()) {
        kernel_.blocks[test].next = target;
        break;
      }
      const BlockId next = kernel_.add_block(kColdPlace);
      Builder choice(kernel_, test);
      const Operand is_there = choice.make("setp.eq.u32", {number, i + 1});
      choice.branch(when(is_uniform ? any_in_warp(choice, is_there) : is_there), target);
      kernel_.blocks[test].uniform_branch = is_uniform;
      kernel_.blocks[std::exchange(test, next)].next = next;
    }
    for (const auto& [header, inner] : deeper) {
      kernel_.move_block(header);
      Builder(kernel_, header).branch(when(resuming_), add_dispatch(inner, depth + 1, parked));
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
    const BlockId block =
        kernel_.add_block(kColdPlace, site.outer_headers.empty() ? way_into(site.resume_at) : site.resume_at);
    Builder code(kernel_, block);
    code.emit("mov.pred", {resuming_, 0});
    if (site.parks) {
      slot_.park_registers(code, Direction::restore, site);
    } else {
      slot_.move_registers(code, Direction::restore, rows, site);
      if (warps_stay_whole_ && site.pacing && site.group >= Group::warp) show_uniform(code, site);
    }
    const auto preheader =
        site.outer_headers.empty() ? preheaders_.end() : preheaders_.find(site.outer_headers[0]);
    for (const Instruction& step : site.rematerialized) {
      const bool is_done = preheader != preheaders_.end() && preheader->second.contains(first_result(step));
      if (!is_hoisted(step) && !is_done) code.add(step);
    }
    return block;
  }

  Routine& kernel_;
  const std::vector<Site>& sites_;
  const Slot& slot_;
  std::vector<bool> is_hoisted_;
  bool warps_stay_whole_;
  std::map<BlockId, std::set<RegisterId>> preheaders_;  // What each computes, by the header of its nest.
  // Where a resumed thread goes to reach a block: the preheader of a nest, or the way into a BranchEntry.
  std::map<BlockId, BlockId> ways_in_;
  std::vector<std::vector<BlockId>> ways_;  // By site: the forks, loop headers and branch entries around it.
  Operand resuming_;
};

}  // namespace

void insert_restores(Routine& kernel, const Safepoints& safepoints, const Slot& slot) {
  if (!safepoints.sites.empty()) RestoreInserter(kernel, safepoints, slot).run();
}

}  // namespace hkc::ptx
