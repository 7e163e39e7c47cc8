#include "ptx-inject/fatbin/line_table.h"

#include "ptx-inject/fatbin/bytes.h"

namespace hkc::ptx {
namespace {

constexpr std::string_view kLineTable = "the table of lines";

// As DWARF 2 and 3 have it, after the unit's length.
struct [[gnu::packed]] LineProgramHeader {
  uint16_t version;
  uint32_t rest_of_header;
  uint8_t instruction_length;
  uint8_t is_statement;
  int8_t line_base;
  uint8_t line_range;
  uint8_t opcode_base;
};

enum LineOpcode : uint8_t { kExtended = 0, kCopy = 1, kAdvanceLine = 3, kFixedAdvance = 9 };
constexpr uint8_t kEndSequence = 1;

// LEB128. A negative number comes out in two's complement.
uint64_t read_number(Bytes unit, uint64_t& at, bool is_signed = false) {
  uint64_t value = 0;
  for (unsigned shift = 0; shift < 63;) {
    const auto byte = unit.read<uint8_t>(at++, kLineTable);
    value |= uint64_t{byte & 0x7fU} << shift;
    shift += 7;
    if ((byte & 0x80) == 0) return is_signed && (byte & 0x40) != 0 ? value | ~uint64_t{0} << shift : value;
  }
  unit.fail_at(at, "a number in the table of lines is too long");
}

void run_line_program(Bytes unit, std::vector<uint64_t>& lines) {
  const auto header = unit.read<LineProgramHeader>(0, kLineTable);
  if (header.version < 2 || header.version > 3 || header.line_range == 0)
    unit.fail_at(0, "the table of lines is of an unknown kind");
  uint64_t line = 1;
  for (uint64_t at = offsetof(LineProgramHeader, instruction_length) + header.rest_of_header;
       at < unit.size();) {
    const auto opcode = unit.read<uint8_t>(at++, kLineTable);
    if (opcode == kExtended) {
      const uint64_t length = read_number(unit, at);
      if (unit.slice(at, length, kLineTable).read<uint8_t>(0, kLineTable) == kEndSequence) line = 1;
      at += length;
    } else if (opcode >= header.opcode_base) {
      lines.push_back(line += header.line_base + (opcode - header.opcode_base) % header.line_range);
    } else if (opcode == kCopy) {
      lines.push_back(line);
    } else if (opcode == kAdvanceLine) {
      line += read_number(unit, at, true);
    } else if (opcode == kFixedAdvance) {
      at += sizeof(uint16_t);
    } else {
      const auto operands = unit.read<uint8_t>(sizeof header + opcode - 1, kLineTable);
      for (unsigned i = 0; i < operands; ++i) read_number(unit, at);
    }
  }
}

}  // namespace

std::vector<uint64_t> lines_in_table(std::string_view table) {
  const Bytes units(table);
  std::vector<uint64_t> lines;
  for (uint64_t at = 0; at < units.size();) {
    const auto length = units.read<uint32_t>(at, kLineTable);
    run_line_program(units.slice(at + sizeof length, length, kLineTable), lines);
    at += sizeof length + length;
  }
  return lines;
}

}  // namespace hkc::ptx
