// gVisor's table of system calls. Its systrap platform replaces "mov $number, %eax; syscall" in a program's
// code with a jump into the mapping [usertrap], which is made for one process and works only under gVisor.
//
// An image holds the table like other memory. hkc-restart reads it, puts the original instructions back, and
// drops it.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace hkc::host {

inline constexpr std::string_view kUsertrapName = "[usertrap]";

struct PatchedCall {
  using Code = std::array<unsigned char, 7>;

  uint64_t address = 0;
  Code patch = {};  // If the code differs from this, the library that had the call is gone.
  Code original = {};
};

// Whether `code` is "jmp *0x6....", as tables lie between 0x60000 and 0x70000.
inline bool is_patch(const PatchedCall::Code& code) {
  return code[0] == 0xff && code[1] == 0x24 && code[2] == 0x25 && code[5] == 0x06 && code[6] == 0;
}

// Calls `visit` for each call in `table`, which was mapped at `start`. False if the table is of another form.
template <class Visit>
bool for_each_patched_call(std::string_view table, uint64_t start, const Visit& visit) {
  // Each entry but the first holds "movabs $return_address, %rax" and "mov $number, %eax", or only zeros.
  constexpr size_t kEntrySize = 80;
  constexpr size_t kMoveAddress = 38;
  constexpr size_t kMoveNumber = 57;
  for (size_t at = kEntrySize; at + kEntrySize <= table.size(); at += kEntrySize) {
    const std::string_view entry = table.substr(at, kEntrySize);
    if (entry.find_first_not_of('\0') == std::string_view::npos) continue;
    if (entry.substr(kMoveAddress, 2) != "\x48\xb8" || entry[kMoveNumber] != '\xb8') return false;
    PatchedCall call{.patch = {0xff, 0x24, 0x25}, .original = {0, 0, 0, 0, 0, 0x0f, 0x05}};
    std::memcpy(&call.address, &entry[kMoveAddress + 2], sizeof call.address);
    call.address -= call.patch.size();
    const auto target = static_cast<uint32_t>(start + at);
    std::memcpy(&call.patch[3], &target, sizeof target);
    std::memcpy(call.original.data(), &entry[kMoveNumber], 5);
    visit(call);
  }
  return true;
}

}  // namespace hkc::host
