#include "ptx-inject/passes/slot.h"

#include <algorithm>
#include <bit>
#include <set>

#include "ptx-inject/abi.h"

namespace hkc::ptx {
namespace {

constexpr uint32_t kWord = 4;
constexpr uint32_t kWarp = 32;
constexpr uint64_t kRow = kWord * kWarp;
constexpr uint32_t kWidest = 16;

static_assert(sizeof(abi::SlotHeader) <= kRow && kRow % abi::kSlotAlignment == 0);

uint32_t rows_for(Type type) { return round_up(size_of(type), kWord) / kWord; }

// The widest access, up to `most`, that suits all of a variable.
uint32_t unit_of(const Variable& variable, uint32_t most) {
  return uint32_t{1} << std::countr_zero(variable.alignment() | variable.size() | most);
}

Operand address_of(Builder& code, const std::string& variable) {
  return code.make("mov.u64", {Operand::of_symbol(variable)});
}

// Copies `bytes` between `inside`, an address in `space`, and `outside`, one in the slot.
void copy(Builder& code, Direction direction, std::string_view space, uint32_t bytes, const Operand& inside,
          const Operand& outside) {
  std::vector<Operand> words(std::max(bytes / kWord, 1U));
  for (Operand& word : words) word = code.fresh(Type::b32);
  const Operand value = words.size() > 1 ? vector_of(words) : words[0];
  const std::string type =
      words.size() > 1 ? fmt::format("v{}.u32", words.size()) : fmt::format("u{}", 8 * bytes);
  const bool saves = direction == Direction::save;
  code.emit(fmt::format("ld.{}.{}", saves ? space : "global", type), {value, at(saves ? inside : outside)});
  code.emit(fmt::format("st.{}.{}", saves ? "global" : space, type), {at(saves ? outside : inside), value});
}

// for (i = from; i < to; i += step) body(i), in 32 bits.
template <class Body>
void repeat(Builder& code, const Argument& from, const Argument& to, const Argument& step, Body&& body) {
  const Operand index = code.make("mov.u32", {from});
  const std::string done = code.new_label();
  const std::string again = code.start_loop();
  code.jump(done, when(code.make("setp.ge.u32", {index, to})));
  body(index);
  code.emit("add.u32", {index, index, step});
  code.jump(again);
  code.label(done);
}

Operand base_of(Builder& code, const SavedRegister& saved) {
  Operand base = address_of(code, saved.base);
  if (saved.generic) base = code.make(fmt::format("cvta.{}.u64", name_of(saved.space)), {base});
  return size_of(code.type_of(saved.reg)) == 8 ? base : code.make("cvt.u32.u64", {base});
}

// Where a thread's words lie: in a slot's rows, or side by side in local memory.
struct Words {
  std::string modifier;  // Of each load and store.
  Operand start;
  uint64_t stride = 0;
  uint32_t widest = kWord;  // Of an access.
};

// Moves a value of any type but pred, a word to a row.
void move_words(Builder& code, Direction direction, const Operand& value, uint32_t bytes, const Words& rows,
                uint64_t row) {
  const bool saves = direction == Direction::save;
  if (bytes <= rows.widest) {
    const Operand place = at(rows.start, row * rows.stride);
    code.emit(fmt::format("{}.{}.{}", saves ? "st" : "ld", rows.modifier, bits_name(bytes)),
              {saves ? place : value, saves ? value : place});
    return;
  }
  const uint32_t half = bytes / 2;
  const Operand halves = vector_of({code.fresh(bits_type(half)), code.fresh(bits_type(half))});
  if (saves) code.emit("mov." + bits_name(bytes), {halves, value});
  move_words(code, direction, halves.elements[0], half, rows, row);
  move_words(code, direction, halves.elements[1], half, rows, row + half / kWord);
  if (!saves) code.emit("mov." + bits_name(bytes), {value, halves});
}

void move_register(Builder& code, Direction direction, const SavedRegister& saved, const Words& rows,
                   uint64_t row) {
  const Operand reg = Operand::of_register(saved.reg);
  const Type type = code.type_of(saved.reg);
  if (type != Type::pred && saved.base.empty()) {
    move_words(code, direction, reg, size_of(type), rows, row);
    return;
  }
  const uint32_t bytes = type == Type::pred ? kWord : size_of(type);
  const Operand stand_in = code.fresh(bits_type(bytes));
  if (direction == Direction::save) {
    if (type == Type::pred) {
      code.emit("selp.u32", {stand_in, 1, 0, reg});
    } else {
      code.emit(fmt::format("sub.u{}", 8 * bytes), {stand_in, reg, base_of(code, saved)});
    }
  }
  move_words(code, direction, stand_in, bytes, rows, row);
  if (direction == Direction::restore) {
    if (type == Type::pred) {
      code.emit("setp.ne.u32", {reg, stand_in, 0});
    } else {
      // This changes nothing, but shows ptxas how aligned the address is.
      if (saved.alignment > 1)
        code.emit("and." + bits_name(bytes), {stand_in, stand_in, -int64_t{saved.alignment}});
      code.emit(fmt::format("add.u{}", 8 * bytes), {reg, stand_in, base_of(code, saved)});
    }
  }
}

// The 16-bit registers that the kernel packs into one word, or unpacks from one: the high half by the low.
HighHalves find_high_halves(const Routine& kernel) {
  HighHalves halves;
  std::set<RegisterId> paired;
  const auto is_free_half = [&](const Operand& operand) {
    return is_register(operand) && size_of(kernel.head.registers[operand.reg].type) == 2 &&
           !paired.contains(operand.reg);
  };
  for_each_instruction(kernel, [&](const Instruction& instruction) {
    for (const Operand& operand : instruction.operands) {
      if (operand.kind != Operand::Kind::vector) continue;
      for (size_t i = 0; i + 1 < operand.elements.size(); i += 2) {
        const Operand& low = operand.elements[i];
        const Operand& high = operand.elements[i + 1];
        if (!is_free_half(low) || !is_free_half(high) || low.reg == high.reg) continue;
        halves[low.reg] = high.reg;
        paired.insert({low.reg, high.reg});
      }
    }
  });
  return halves;
}

// What is moved as one: a register, or two halves. Moved apart, they would make ptxas keep each in a register
// of its own, and unpack and pack them on each trip.
struct SaveUnit {
  const SavedRegister* saved = nullptr;
  RegisterId high_half = kNoRegister;
};

std::vector<SaveUnit> save_units_of(const Site& site, const HighHalves& halves) {
  std::set<RegisterId> plain;
  for (const SavedRegister& saved : site.saved)
    if (saved.base.empty()) plain.insert(saved.reg);
  std::vector<SaveUnit> units;
  std::set<RegisterId> packed;
  for (const SavedRegister& saved : site.saved) {
    const auto high = halves.find(saved.reg);
    const bool packs = high != halves.end() && saved.base.empty() && plain.contains(high->second);
    units.push_back({&saved, packs ? high->second : kNoRegister});
    if (packs) packed.insert(high->second);
  }
  std::erase_if(units, [&](const SaveUnit& unit) { return packed.contains(unit.saved->reg); });
  return units;
}

// Restored by halves, 64 bits would not get a pair of registers, and each use would have to move them into
// one. So they stay whole, across two rows. Those rows are apart from the rest, since lanes may be at
// different sites.
bool is_wide(Type type) { return size_of(type) > kWord; }

void move_halves(Builder& code, Direction direction, const SaveUnit& unit, const Words& rows, uint64_t row) {
  const Operand halves =
      vector_of({Operand::of_register(unit.saved->reg), Operand::of_register(unit.high_half)});
  const Operand word = code.fresh(Type::b32);
  if (direction == Direction::save) code.emit("mov.b32", {word, halves});
  move_words(code, direction, word, kWord, rows, row);
  if (direction == Direction::restore) code.emit("mov.b32", {halves, word});
}

void move_all(Builder& code, Direction direction, const std::vector<SaveUnit>& units, const Words& rows,
              uint64_t row, const std::vector<RegisterId>& left_out = {}) {
  const auto is_moved = [&](RegisterId reg) { return !std::ranges::binary_search(left_out, reg); };
  for (const SaveUnit& unit : units) {
    if (unit.high_half == kNoRegister) {
      if (is_moved(unit.saved->reg)) move_register(code, direction, *unit.saved, rows, row);
    } else if (is_moved(unit.saved->reg) || is_moved(unit.high_half)) {
      move_halves(code, direction, unit, rows, row);
    }
    row += rows_for(code.type_of(unit.saved->reg));
  }
}

}  // namespace

Slot::Slot(const Program& program, const Safepoints& safepoints)
    : high_halves_(find_high_halves(program.kernel)) {
  std::set<std::string_view> named;
  for_each_instruction(program.kernel, [&](const Instruction& instruction) {
    for_each_operand(instruction, [&](const Operand& operand) {
      if (names_symbol(operand)) named.insert(operand.name);
    });
  });
  // All extern arrays are the same memory.
  const Variable* dynamic = nullptr;
  start_of_rows_ = kRow;
  for (const std::string_view name : named) {
    const Variable* variable = program.find_variable(std::string(name));
    if (!variable) continue;
    if (is_dynamic_shared(*variable)) {
      if (!dynamic || variable->alignment() < dynamic->alignment()) dynamic = variable;
    } else if (variable->space == Space::shared) {
      shared_.push_back(*variable);
      start_of_rows_ += round_up(variable->size(), kRow);
    } else if (variable->space == Space::local) {
      local_.push_back(*variable);
      first_register_row_ += variable->size() / unit_of(*variable, kWord);
    }
  }
  if (dynamic) shared_.push_back(*dynamic);
  uint64_t most_parked = 0;
  uint64_t most_narrow = 0;
  uint64_t most_wide = 0;
  for (const Site& site : safepoints.sites) {
    uint64_t narrow = 0;
    uint64_t wide = 0;
    for (const SaveUnit& unit : save_units_of(site, high_halves_)) {
      const Type type = program.kernel.head.registers[unit.saved->reg].type;
      (is_wide(type) ? wide : narrow) += rows_for(type);
    }
    if (site.parks) {
      most_parked = std::max(most_parked, 1 + narrow + wide);
    } else {
      most_narrow = std::max(most_narrow, narrow);
      most_wide = std::max(most_wide, wide);
    }
  }
  if (most_parked != 0) {
    parking_ = {
        .name = "__hkc_parked", .space = Space::local, .type = Type::b32, .dimensions = {most_parked}};
    local_.push_back(*parking_);
    first_register_row_ += most_parked;
  }
  first_wide_row_ = first_register_row_ + most_narrow;
  rows_ = first_wide_row_ + most_wide;
}

uint64_t Slot::bytes_per_thread() const { return rows_ * kWord; }

// The last warp's rows are whole, and so is the last row of dynamic shared memory.
uint64_t Slot::fixed_bytes() const { return start_of_rows_ + (kWarp - 1) * bytes_per_thread() + kRow; }

Operand Slot::end_of_rows(Builder& code) const {
  const Operand warps = code.make("shr.u32", {code.make("add.u32", {code.thread_count(), kWarp - 1}), 5});
  return code.make("mad.wide.u32", {warps, rows_ * kRow, start_of_rows_});
}

Operand Slot::bytes(Builder& code) const {
  Operand end = end_of_rows(code);
  if (shared_.empty() || !is_dynamic_shared(shared_.back())) return end;
  const Operand padded = code.make("add.u32", {code.special("%dynamic_smem_size"), kRow - 1});
  return code.make("mad.wide.u32", {code.make("div.u32", {padded, kRow}), kRow, end});
}

Operand Slot::rows_of_thread(Builder& code, const Operand& slot) const {
  const Operand thread = code.thread_id();
  const Operand in_block =
      code.make("mad.lo.u32", {code.make("and.b32", {thread, kWarp - 1}), kWord, start_of_rows_});
  const Operand block = code.make("mad.wide.u32", {code.make("shr.u32", {thread, 5}), rows_ * kRow, slot});
  return code.make("mad.wide.u32", {in_block, 1, block});
}

void Slot::move_registers(Builder& code, Direction direction, const Operand& rows, const Site& site) const {
  std::vector<SaveUnit> narrow;
  std::vector<SaveUnit> wide;
  for (const SaveUnit& unit : save_units_of(site, high_halves_))
    (is_wide(code.type_of(unit.saved->reg)) ? wide : narrow).push_back(unit);
  move_all(code, direction, narrow, {"global", rows, kRow}, first_register_row_);
  if (wide.empty()) return;
  const Operand lane = code.make("and.b32", {code.thread_id(), kWarp - 1});
  const Operand pairs = code.make("mad.wide.u32", {lane, kWord, rows});
  move_all(code, direction, wide, {"global", pairs, kRow, 2 * kWord}, first_wide_row_);
}

Operand Slot::parked_number(Builder& code) const { return at(address_of(code, parking_->name)); }

// Volatile, or ptxas would turn the variable back into registers, beside those that are live at the vote.
void Slot::park_registers(Builder& code, Direction direction, const Site& site,
                          const std::vector<RegisterId>& left_out) const {
  move_all(code, direction, save_units_of(site, high_halves_),
           {"volatile", code.make("cvta.local.u64", {address_of(code, parking_->name)}), kWord}, 1, left_out);
}

void Slot::move_local(Builder& code, Direction direction, const Operand& rows) const {
  uint64_t row = 1;
  for (const Variable& variable : local_) {
    const uint32_t unit = unit_of(variable, kWord);
    const Operand inside = address_of(code, variable.name);
    const Operand outside = code.make("add.u64", {rows, row * kRow});
    repeat(code, 0, variable.size() / unit, 1, [&](const Operand& index) {
      copy(code, direction, "local", unit, code.make("mad.wide.u32", {index, unit, inside}),
           code.make("mad.wide.u32", {index, kRow, outside}));
    });
    row += variable.size() / unit;
  }
}

void Slot::move_shared(Builder& code, Direction direction, const Operand& slot, const Operand& rank,
                       const Operand& count) const {
  uint64_t offset = kRow;
  for (const Variable& variable : shared_) {
    const bool is_dynamic = is_dynamic_shared(variable);
    const Operand inside = address_of(code, variable.name);
    const Operand outside = code.make("add.u64", {slot, is_dynamic ? end_of_rows(code) : Argument(offset)});
    const auto move_units = [&](uint32_t unit, const Operand& from, const Argument& to) {
      repeat(code, from, to, count, [&](const Operand& index) {
        copy(code, direction, "shared", unit, code.make("mad.wide.u32", {index, unit, inside}),
             code.make("mad.wide.u32", {index, unit, outside}));
      });
    };
    const uint32_t unit = std::min(variable.alignment(), kWidest);
    if (is_dynamic) {
      const Operand size = code.special("%dynamic_smem_size");
      const Operand units = code.make("shr.u32", {size, std::countr_zero(unit)});
      move_units(unit, rank, units);
      if (unit > 1) move_units(1, code.make("mad.lo.u32", {units, unit, rank}), size);
    } else {
      const uint64_t units = variable.size() / unit;
      move_units(unit, rank, units);
      if (variable.size() % unit != 0)
        move_units(1, code.make("add.u32", {rank, units * unit}), variable.size());
      offset += round_up(variable.size(), kRow);
    }
  }
}

}  // namespace hkc::ptx
