#include "restore/memory/address_space.h"

#include <asm/prctl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <set>

#include "restore/memory/vdso.h"
#include "src/host/records/usertrap.h"
#include "src/host/rseq.h"
#include "src/host/stopped/common/mappings.h"
#include "src/host/stopped/process/thread.h"
#include "src/sys/syscall.h"

namespace hkc::restore {
namespace {

using host::MappingKind;
using host::MappingRecord;
using sys::round_up;

constexpr uint64_t kHugePage = 2 << 20;
constexpr uint64_t kLowestZone = 1ULL << 32U;
constexpr uint64_t kZoneMargin = 1ULL << 30U;
constexpr size_t kFixedSteps = 64;
constexpr int kMove = MREMAP_MAYMOVE | MREMAP_FIXED;

constexpr std::pair<host::MappingFlag, int> kAdvice[] = {
    {host::kDontFork, MADV_DONTFORK},      {host::kWipeOnFork, MADV_WIPEONFORK},
    {host::kDontDump, MADV_DONTDUMP},      {host::kHugePages, MADV_HUGEPAGE},
    {host::kNoHugePages, MADV_NOHUGEPAGE},
};

char* pointer(uint64_t address) { return reinterpret_cast<char*>(address); }

int map_flags(const MappingRecord& mapping) {
  const bool shared = mapping.kind == MappingKind::shared_memory || mapping.kind == MappingKind::shared_file;
  const bool file = mapping.kind == MappingKind::private_file || mapping.kind == MappingKind::shared_file;
  return (shared ? MAP_SHARED : MAP_PRIVATE) | (file ? 0 : MAP_ANONYMOUS) |
         (mapping.flags & host::kGrowsDown ? MAP_GROWSDOWN : 0) |
         (mapping.flags & host::kNoReserve ? MAP_NORESERVE : 0);
}

bool has_pages(const MappingRecord& mapping, const image::Section& memory) {
  const auto extent = std::ranges::partition_point(
      memory.extents, [&](const image::Extent& each) { return each.address + each.size <= mapping.start; });
  return extent != memory.extents.end() && extent->address < mapping.start + mapping.size;
}

// Huge pages fill at less than half the cost, and shorten the next checkpoint's stall. A large mapping that
// is full of data wastes no memory on them.
bool wants_huge_pages(const MappingRecord& mapping, const image::Reader& reader,
                      const image::Section& memory) {
  if (mapping.flags & host::kHugePages) return true;
  if (mapping.kind != MappingKind::private_memory || mapping.size < 16 * kHugePage) return false;
  if (mapping.flags & (host::kNoHugePages | host::kGrowsDown)) return false;
  return reader.content_bytes(memory, {mapping.start, mapping.size}) >= mapping.size - mapping.size / 32;
}

}  // namespace

AddressSpace::AddressSpace(const SavedProcess& saved, PathMaps maps, std::string values)
    : saved_(saved), maps_(maps), values_(std::move(values)), staged_(saved.mappings.size()) {}

void AddressSpace::load(const image::Reader& reader) {
  const image::Section* memory = reader.find(host::kMemorySection);
  if (!memory) fail(error("{}: it holds no memory", reader.path()));
  choose_zone(*memory);
  script_.emplace(restorer_.start, restorer_.size);
  std::vector<image::Target> targets;
  for (size_t index = 0; index < staged_.size(); ++index) {
    const MappingRecord& mapping = saved_.mappings[index];
    if (!staged_[index] || mapping.kind == MappingKind::shared_file) continue;
    const bool filled = has_pages(mapping, *memory);
    const bool from_file = mapping.kind == MappingKind::private_file;
    const Fd file = from_file ? open_large_file(saved_, mapping, maps_).value() : Fd();
    map_at(staged_[index], mapping.size, filled ? PROT_READ | PROT_WRITE : mapping.protection,
           map_flags(mapping), file.get(), from_file ? mapping.offset : 0);
    if (wants_huge_pages(mapping, reader, *memory))
      madvise(pointer(staged_[index]), mapping.size, MADV_HUGEPAGE);
    if (filled) targets.push_back({mapping.start, mapping.size, pointer(staged_[index]), !from_file});
  }
  reader.read(host::kMemorySection, targets).value();
  undo_patches(*memory);
  back_data_files();
  settle_vdso();
}

bool AddressSpace::is_usertrap(const MappingRecord& mapping) const {
  return saved_.text(mapping.name) == host::kUsertrapName;
}

void AddressSpace::undo_patches(const image::Section& memory) {
  const std::vector<MappingRecord>& mappings = saved_.mappings;
  const auto undo = [&](const host::PatchedCall& call) {
    const auto home = std::ranges::partition_point(
        mappings, [&](const MappingRecord& each) { return each.start + each.size <= call.address; });
    if (home == mappings.end() || call.address - home->start > home->size - call.patch.size()) return;
    const uint64_t staged = staged_[home - mappings.begin()];
    if (staged == 0 || (home->protection & PROT_EXEC) == 0 || !has_pages(*home, memory)) return;
    char* code = pointer(staged + call.address - home->start);
    if (std::memcmp(code, call.patch.data(), call.patch.size()) == 0)
      std::memcpy(code, call.original.data(), call.original.size());
  };
  for (size_t index = 0; index < mappings.size(); ++index) {
    const MappingRecord& table = mappings[index];
    if (!is_usertrap(table) || staged_[index] == 0) continue;
    if (!host::for_each_patched_call({pointer(staged_[index]), table.size}, table.start, undo))
      fail(error("the image's system calls are patched in a way that hkc cannot undo"));
    munmap(pointer(std::exchange(staged_[index], 0)), table.size);
  }
}

// A program may drop the pages of a file that it has mapped, and read them again. As anonymous memory they
// would then be zeros.
void AddressSpace::back_data_files() {
  const auto file_of = [](const MappingRecord& mapping) { return std::pair(mapping.device, mapping.inode); };
  std::set<std::pair<uint64_t, uint64_t>> code;
  for (const MappingRecord& mapping : saved_.mappings) {
    if (mapping.protection & PROT_EXEC) code.insert(file_of(mapping));
  }
  for (size_t index = 0; index < staged_.size(); ++index) {
    const MappingRecord& mapping = saved_.mappings[index];
    if (!staged_[index] || mapping.kind != MappingKind::private_memory || mapping.inode == 0) continue;
    // /proc gives some anonymous memory a name and an inode too.
    const std::string name = saved_.text(mapping.name);
    if (code.contains(file_of(mapping)) || name.starts_with("/dev/zero") ||
        name.starts_with("/anon_hugepage"))
      continue;
    const Fd copy(memfd_create("hkc-copy", MFD_CLOEXEC));
    if (!copy) fail(os_error("can't make a copy of a mapped file"));
    write_all(copy.get(), {pointer(staged_[index]), mapping.size}).value();
    munmap(pointer(staged_[index]), mapping.size);
    map_at(staged_[index], mapping.size, PROT_READ | PROT_WRITE, MAP_PRIVATE, copy.get(), 0);
  }
}

void AddressSpace::choose_zone(const image::Section& memory) {
  std::vector<Range> taken;
  const std::string maps = read_file("/proc/self/maps").value();
  host::Mapping own;
  for (std::string_view text = maps; !text.empty();) {
    const host::Mapping previous = std::exchange(own, host::take_mapping(text));
    host::name_vdso(own, previous);
    if (own.start >= kAddressSpaceEnd) continue;
    taken.push_back({own.start, own.size});
    if (own.name == host::kUsertrapName) own_usertrap_ = taken.back();
    if (own.name == "[vdso]") own_vdso_ = taken.back();
    if (own.name == "[vdso]" || own.name.starts_with("[vvar")) kernel_pages_.push_back(taken.back());
  }

  // Offsets for now.
  restorer_.start = kHugePage;
  size_t steps = kFixedSteps;
  for (const MappingRecord& mapping : saved_.mappings) steps += 2 + std::popcount(mapping.flags);
  restorer_.size = Script::size_for(steps, values_.size() + saved_.record.auxv.size);
  zone_.size = restorer_.start + restorer_.size;
  for (size_t index = 0; index < staged_.size(); ++index) {
    const MappingRecord& mapping = saved_.mappings[index];
    taken.push_back({mapping.start, mapping.size});
    if (mapping.kind == MappingKind::vvar) continue;
    if (mapping.kind == MappingKind::private_memory && !has_pages(mapping, memory)) continue;
    // At the same offset in a huge page, mremap moves whole page tables.
    if (mapping.size >= kHugePage) zone_.size += (mapping.start - zone_.size) % kHugePage;
    staged_[index] = zone_.size;
    zone_.size += mapping.size;
  }

  std::ranges::sort(taken, {}, &Range::start);
  Range widest;
  uint64_t end = kLowestZone;
  for (const Range& range : taken) {
    if (range.start > end && range.start - end > widest.size) widest = {end, range.start - end};
    end = std::max(end, range.start + range.size);
  }
  if (widest.size < zone_.size + 2 * kZoneMargin)
    fail(error("the address space has no room to load the program in"));
  zone_.start = round_up(widest.start + (widest.size - zone_.size) / 2, kHugePage);
  restorer_.start += zone_.start;
  for (uint64_t& address : staged_) address += address ? zone_.start : 0;
}

// The vDSO finds its data at a fixed distance, so they move together: to the old place if the kernel is the
// same. Otherwise they stay at the start of the zone, and the old code jumps there.
void AddressSpace::settle_vdso() {
  const auto old = std::ranges::find(saved_.mappings, MappingKind::vdso, &MappingRecord::kind);
  if (old == saved_.mappings.end()) return;
  if (own_vdso_.size == 0) fail(error("this kernel gives programs no vDSO, and the image needs one"));
  uint64_t& staged = staged_[old - saved_.mappings.begin()];
  std::vector<Range> old_pages;
  for (const MappingRecord& mapping : saved_.mappings) {
    if (mapping.kind < MappingKind::vvar) continue;
    old_pages.push_back({mapping.start - old->start + own_vdso_.start, mapping.size});
  }
  const uint64_t offset = own_vdso_.start - kernel_pages_[0].start;
  if (old_pages == kernel_pages_ &&
      std::memcmp(pointer(staged), pointer(own_vdso_.start), own_vdso_.size) == 0) {
    kernel_pages_home_ = old->start - offset;
    munmap(pointer(std::exchange(staged, 0)), old->size);
  } else {
    redirect_vdso({pointer(staged), old->size}, {pointer(own_vdso_.start), own_vdso_.size},
                  zone_.start + offset);
  }
}

void AddressSpace::map_shared_files(host::files::Restorer& files) {
  for (size_t index = 0; index < staged_.size(); ++index) {
    const MappingRecord& mapping = saved_.mappings[index];
    if (mapping.kind != MappingKind::shared_file) continue;
    const Fd file(files.mapped_file(mapping.device, mapping.inode, mapping.protection & PROT_WRITE).value());
    map_at(staged_[index], mapping.size, mapping.protection, map_flags(mapping), file.get(), mapping.offset);
  }
}

void AddressSpace::take_over(int program, uint32_t hand_over_flags) {
  Script& script = *script_;
  // The kernel must stop writing to hkc-restart's thread.
  script.in_order_to("leave hkc-restart");
  host::find_rseq_layout();
  if (const auto rseq = host::own_rseq_area(); rseq.address) {
    script.call(SYS_rseq, rseq.address, rseq.size, /*RSEQ_FLAG_UNREGISTER*/ 1, host::RseqArea::kSignature);
  }
  script.call(SYS_set_tid_address, 0);
  script.call(SYS_set_robust_list, 0, sizeof(robust_list_head));

  script.in_order_to("move the vDSO");
  const auto parked = [&](const Range& pages) { return zone_.start + pages.start - kernel_pages_[0].start; };
  for (const Range& pages : kernel_pages_)
    script.call(SYS_mremap, pages.start, pages.size, pages.size, kMove, parked(pages));
  // gVisor goes on using its table.
  if (own_usertrap_.size != 0) script.call(SYS_munmap, 0, own_usertrap_.start);
  const uint64_t lowest = own_usertrap_.start + own_usertrap_.size;
  script.call(SYS_munmap, lowest, zone_.start - lowest);
  script.call(SYS_munmap, zone_.start + zone_.size, kAddressSpaceEnd - zone_.start - zone_.size);
  if (kernel_pages_home_) {
    for (const Range& pages : kernel_pages_) {
      script.call(SYS_mremap, parked(pages), pages.size, pages.size, kMove,
                  parked(pages) - zone_.start + *kernel_pages_home_);
    }
  }
  script_mappings();
  script_layout(program);
  script.call(SYS_arch_prctl, ARCH_SET_FS, saved_.record.fs_base);
  script.run(saved_.record.entry, hand_over_flags, values_);
}

void AddressSpace::script_mappings() {
  Script& script = *script_;
  script.in_order_to("put the program's memory in place");
  for (size_t index = 0; index < staged_.size(); ++index) {
    const MappingRecord& m = saved_.mappings[index];
    if (staged_[index]) {
      script.call(SYS_mremap, staged_[index], m.size, m.size, kMove, m.start);
      if (m.protection != (PROT_READ | PROT_WRITE)) script.call(SYS_mprotect, m.start, m.size, m.protection);
    } else if (m.kind == MappingKind::private_memory && !is_usertrap(m)) {
      script.call(SYS_mmap, m.start, m.size, m.protection, map_flags(m) | MAP_FIXED, -1, 0);
    }
  }
  script.in_order_to("");
  for (const MappingRecord& m : saved_.mappings) {
    if (m.kind >= MappingKind::vvar || is_usertrap(m)) continue;
    for (const auto& [flag, advice] : kAdvice) {
      if (m.flags & flag) script.call(SYS_madvise, m.start, m.size, advice);
    }
    if (m.flags & host::kLocked) script.call(SYS_mlock, m.start, m.size);
  }
}

// The break, the command line and the like. Naming the program takes a capability, so that is a call of its
// own.
void AddressSpace::script_layout(int program) {
  Script& script = *script_;
  prctl_mm_map layout = {};
  std::memcpy(&layout, &saved_.record.layout, sizeof saved_.record.layout);
  layout.exe_fd = -1;
  script.in_order_to("");
  script.call(SYS_prctl, PR_SET_MM, PR_SET_MM_MAP, script.store_value(layout), sizeof layout);
  layout.auxv = reinterpret_cast<__u64*>(script.store(saved_.text(saved_.record.auxv)));
  layout.auxv_size = saved_.record.auxv.size;
  script.call(SYS_prctl, PR_SET_MM, PR_SET_MM_MAP, script.store_value(layout), sizeof layout);
  if (program < 0) return;
  layout.exe_fd = program;
  script.call(SYS_prctl, PR_SET_MM, PR_SET_MM_MAP, script.store_value(layout), sizeof layout);
  script.call(SYS_close, program);
}

}  // namespace hkc::restore
