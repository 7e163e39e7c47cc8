#include "ptx-inject/ir/split_blocks.h"

#include <unordered_map>

#include "ptx-inject/ir/builder.h"

namespace hkc::ptx {
namespace {

bool ends_thread(const Statement& statement) {
  return statement.is("ret") || statement.is("exit") || statement.is("trap");
}

class Splitter {
 public:
  explicit Splitter(const Function& function) : function_(function) {
    routine_.head = {.name = function.name,
                     .is_kernel = function.is_kernel,
                     .defined = true,
                     .results = function.results,
                     .parameters = function.parameters,
                     .directives = function.directives,
                     .registers = function.registers,
                     .variables = function.variables,
                     .line = function.line};
    // The entry stays empty and no branch leads to it, so that passes can put code there.
    routine_.append_block();
    fall_into_new_block();
  }

  Routine split() {
    for (const Statement& statement : function_.body) {
      if (statement.is_label()) {
        if (!current().code.empty()) fall_into_new_block();
        labels_[statement.name] = current_id();
      } else if (statement.is("bra") || statement.is("brx")) {
        add_branch(statement);
      } else {
        add(Instruction(statement));
      }
    }
    current().code.emplace_back(Statement::instruction("ret"));
    for (const auto& [block, branch] : branches_) resolve(routine_.blocks[block], *branch);
    for (size_t block = routine_.blocks.size(); block-- > 0;)
      for_each_edge(routine_.blocks[block], [&](BlockId& target) { target = past_empty_blocks(target); });
    return std::move(routine_);
  }

 private:
  Block& current() { return routine_.blocks.back(); }
  BlockId current_id() const { return static_cast<BlockId>(routine_.blocks.size() - 1); }

  void fall_into_new_block() {
    current().next = current_id() + 1;
    routine_.append_block();
  }

  // Makes the block after this one run only if `guard` holds.
  void branch_around_next_block(Guard guard) {
    current().condition = {guard.reg, !guard.negated};
    current().taken = current_id() + 2;
    fall_into_new_block();
  }

  void add(Instruction instruction) {
    if (!is_well_formed(instruction)) reject(instruction);
    instruction.loc = 0;
    routine_.traits |= instruction.traits;
    const bool ends = ends_thread(instruction);
    const bool meets = instruction.any(kBarrier) || member_mask(instruction);
    const bool stands_alone = (ends || meets) && instruction.guard;
    if (stands_alone) {
      branch_around_next_block(std::exchange(instruction.guard, {}));
    } else if (meets && !current().code.empty()) {
      fall_into_new_block();
    }
    current().code.push_back(std::move(instruction));
    if (ends) {
      routine_.append_block();
    } else if (stands_alone) {
      fall_into_new_block();
    }
  }

  void add_branch(const Statement& branch) {
    const bool indexed = branch.is("brx");
    if (branch.operands.size() != (indexed ? 2 : 1)) reject(branch);
    if (indexed && branch.guard) branch_around_next_block(branch.guard);
    branches_.emplace_back(current_id(), &branch);
    if (indexed) {
      current().index = Builder(routine_, current_id()).make("mov.u32", {branch.operands[0]}).reg;
      routine_.append_block();
    } else {
      current().condition = branch.guard;
      current().uniform_branch = branch.guard && branch.has("uni");
      fall_into_new_block();
    }
  }

  void resolve(Block& block, const Statement& branch) const {
    const auto block_at = [&](const std::string& label) {
      const auto found = labels_.find(label);
      if (found == labels_.end()) reject(branch);
      return found->second;
    };
    const std::string& name = branch.operands.back().name;
    if (branch.is("bra")) {
      (block.condition ? block.taken : block.next) = block_at(name);
      return;
    }
    const TargetList* list = function_.find_target_list(name);
    if (!list || list->targets.empty()) reject(branch);
    for (const std::string& label : list->targets) block.table.push_back(block_at(label));
  }

  BlockId past_empty_blocks(BlockId target) const {
    constexpr int kMostHops = 8;  // Empty blocks may form a cycle.
    for (int hops = 0; hops < kMostHops; ++hops) {
      const Block& block = routine_.blocks[target];
      if (!block.code.empty() || block.condition) break;
      target = block.next;
    }
    return target;
  }

  [[noreturn]] static void reject(const Statement& statement) {
    fail(error("has a malformed {} (PTX line {})", statement.mnemonic(), statement.line));
  }

  const Function& function_;
  Routine routine_;
  std::unordered_map<std::string_view, BlockId> labels_;
  std::vector<std::pair<BlockId, const Statement*>> branches_;
};

}  // namespace

Routine split_blocks(const Function& function) { return Splitter(function).split(); }

}  // namespace hkc::ptx
