#include "src/host/stopped/common/mappings.h"

#include <sys/mman.h>
#include <sys/sysmacros.h>

#include "src/host/records/usertrap.h"
#include "src/sys/text.h"

namespace hkc::host {
namespace {

constexpr std::pair<std::string_view, MappingFlag> kFlags[] = {
    {"gd", kGrowsDown},  {"nr", kNoReserve}, {"dc", kDontFork},    {"wf", kWipeOnFork},
    {"dd", kDontDump},   {"hg", kHugePages}, {"nh", kNoHugePages}, {"lo", kLocked},
    {"sr", kSequential}, {"rr", kRandom},    {"mg", kMergeable},   {"dp", kDroppable},
};

void read_flags(std::string_view words, Mapping& mapping) {
  while (!words.empty()) {
    const std::string_view word = sys::take_word(words);
    for (const auto& [name, flag] : kFlags) {
      if (word == name) mapping.flags |= flag;
    }
    if (word == "lf") mapping.flags &= ~kLocked;  // Locked as it is touched; mlock() would touch it all.
    if (word == "ht") mapping.hugetlb = true;
    if (word == "dp") mapping.droppable = true;
    if (word == "um" || word == "uw" || word == "ui") mapping.exotic = "memory under userfaultfd";
    if (word == "ss") mapping.exotic = "a shadow stack";
    if (word == "io" || word == "pf") mapping.exotic = "a device's memory";
  }
}

void read_detail(std::string_view line, Mapping& mapping) {
  const std::string_view key = sys::take_word(line);
  if (key == "Rss:") mapping.resident = 1024 * sys::take_number(line);
  if (key == "Anonymous:") {
    mapping.anonymous = 1024 * sys::take_number(line);
    mapping.measured = true;
  }
  if (key == "Swap:") mapping.swapped = 1024 * sys::take_number(line);
  if (key == "VmFlags:") read_flags(line, mapping);
  // The kernel gives execute-only memory a key by itself.
  if (key == "ProtectionKey:" && sys::take_number(line) != 0 && mapping.protection != PROT_EXEC) {
    mapping.exotic = "memory under a protection key";
  }
}

// Null if the mapping can be saved.
const char* obstacle(const Mapping& mapping) {
  const std::string_view name = mapping.name;
  if (mapping.exotic) return mapping.exotic;
  if (name.starts_with("/[aio]")) return "a kernel AIO ring";
  const bool plain =
      name.starts_with("/dev/zero") || name.starts_with("/dev/shm/") || name.starts_with("/dev/hugepages/");
  if (name.starts_with("/dev/") && !plain) return "a device's memory";
  const bool known = name.empty() || name[0] == '/' || name == "[heap]" || name == "[stack]" ||
                     name == kUsertrapName || name.starts_with("[anon");
  return known ? nullptr : "an object of the kernel's";
}

}  // namespace

bool Mapping::is_cover() const {
  constexpr std::string_view kMemfd = "/memfd:";
  return name.starts_with(kMemfd) && name.substr(kMemfd.size()).starts_with(kCoverName);
}

Mapping take_mapping(std::string_view& text) {
  std::string_view line = sys::take_line(text);
  Mapping mapping;
  mapping.start = sys::take_number(line, 16);
  mapping.size = sys::take_number(line, 16) - mapping.start;
  for (const char letter : sys::take_word(line)) {
    if (letter == 'r') mapping.protection |= PROT_READ;
    if (letter == 'w') mapping.protection |= PROT_WRITE;
    if (letter == 'x') mapping.protection |= PROT_EXEC;
    if (letter == 's') mapping.shared = true;
  }
  mapping.offset = sys::take_number(line, 16);
  const unsigned major_number = sys::take_number(line, 16);
  mapping.device = makedev(major_number, sys::take_number(line, 16));
  std::string_view inode = sys::take_word(line);
  mapping.inode = sys::take_number(inode);
  mapping.name = line;
  while (!text.empty() && text[0] >= 'A' && text[0] <= 'Z') read_detail(sys::take_line(text), mapping);
  return mapping;
}

void name_vdso(Mapping& mapping, const Mapping& previous) {
  if (mapping.name.empty() && previous.name == "[vvar]" && mapping.start == previous.end() &&
      mapping.protection == (PROT_READ | PROT_EXEC)) {
    mapping.name = "[vdso]";
  }
}

Backing backing_of(const Mapping& mapping, Refusal& refusal) {
  const std::string_view name = mapping.name;
  if (name == "[vdso]") return Backing::vdso;
  if (name.starts_with("[vvar")) return Backing::vvar;
  if (name == "[vsyscall]" || name.starts_with("[uprobes")) return Backing::kernel;
  if (is_gpu_device(name) || mapping.is_cover()) return Backing::gpu_hole;
  if (const char* what = obstacle(mapping)) {
    refusal.because("unmap it before a checkpoint", "the mapping at 0x{}{}{}{} is {}, which cannot be saved",
                    sys::in_hex(mapping.start), name.empty() ? "" : " (", name, name.empty() ? "" : ")",
                    what);
    return Backing::unsupported;
  }
  if (!name.starts_with('/') || name.starts_with("/dev/zero") || name == "/anon_hugepage (deleted)") {
    return mapping.shared ? Backing::shared_anonymous : Backing::anonymous;
  }
  return mapping.shared ? Backing::shared_file : Backing::private_file;
}

}  // namespace hkc::host
