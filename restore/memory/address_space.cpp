#include "restore/memory/address_space.h"

#include <asm/prctl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <map>
#include <set>

#include "restore/memory/vdso.h"
#include "src/host/records/usertrap.h"
#include "src/host/rseq.h"
#include "src/host/stopped/common/mappings.h"
#include "src/host/stopped/process/thread.h"
#include "src/image/preloaded.h"
#include "src/sys/syscall.h"
#include "src/sys/text.h"

namespace hkc::restore {
namespace {

using host::MappingKind;
using host::MappingRecord;
using sys::round_up;

constexpr uint64_t kHugePage = 2 << 20;
constexpr uint64_t kLowestZone = 1ULL << 32U;
constexpr uint64_t kZoneMargin = 1ULL << 30U;
constexpr size_t kFixedSteps = 64;
constexpr size_t kRoomForOwnValues = 64;
constexpr int kMove = MREMAP_MAYMOVE | MREMAP_FIXED;

constexpr std::pair<host::MappingFlag, int> kAdvice[] = {
    {host::kDontFork, MADV_DONTFORK},      {host::kWipeOnFork, MADV_WIPEONFORK},
    {host::kDontDump, MADV_DONTDUMP},      {host::kHugePages, MADV_HUGEPAGE},
    {host::kNoHugePages, MADV_NOHUGEPAGE}, {host::kSequential, MADV_SEQUENTIAL},
    {host::kRandom, MADV_RANDOM},          {host::kMergeable, MADV_MERGEABLE},
};

char* pointer(uint64_t address) { return reinterpret_cast<char*>(address); }

// MAP_DROPPABLE, from Linux 6.11 on. Elsewhere the pages simply stay.
int droppable_type() {
  constexpr int kDroppable = 0x08;
  void* const trial = mmap(nullptr, sys::kPageSize, PROT_READ, kDroppable | MAP_ANONYMOUS, -1, 0);
  return trial != MAP_FAILED && munmap(trial, sys::kPageSize) == 0 ? kDroppable : MAP_PRIVATE;
}

int map_flags(const MappingRecord& mapping) {
  if (mapping.flags & host::kDroppable) return droppable_type() | MAP_ANONYMOUS;
  const bool shared = mapping.kind == MappingKind::shared_memory || mapping.kind == MappingKind::shared_file;
  const bool file = mapping.kind == MappingKind::private_file || mapping.kind == MappingKind::shared_file;
  return (shared ? MAP_SHARED : MAP_PRIVATE) | (file ? 0 : MAP_ANONYMOUS) |
         (mapping.flags & host::kGrowsDown ? MAP_GROWSDOWN : 0) |
         (mapping.flags & host::kNoReserve ? MAP_NORESERVE : 0);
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

void await_one_thread() {
  while (sys::number_after(read_file("/proc/self/status").value(), "\nThreads:") > 1) usleep(50);
}

void AddressSpace::read(const image::Reader& reader, std::string_view section, const host::Member* member,
                        AddressSpace* base) {
  memory_ = reader.find(section);
  if (member != nullptr) {
    inherited_ = member->inherited;
    twins_ = member->twins;
  }
  if (!memory_ || (base == nullptr && !inherited_.empty()))
    fail(error("{}: it lacks a process's memory", reader.path()));
  choose_zone();
  script_.emplace(restorer_.start, restorer_.size);
  std::vector<image::Target> targets;
  for (size_t index = 0; index < staged_.size(); ++index) {
    const MappingRecord& mapping = saved_.mappings[index];
    if (!staged_[index] || mapping.kind == MappingKind::shared_file) continue;
    const bool filled = has_pages(mapping);
    const bool from_file = mapping.kind == MappingKind::private_file;
    const Fd file = from_file ? open_large_file(saved_, mapping, maps_).value() : Fd();
    map_at(staged_[index], mapping.size, filled ? PROT_READ | PROT_WRITE : mapping.protection,
           map_flags(mapping), file.get(), from_file ? mapping.offset : 0);
    if (!inherited_in(mapping).empty()) inherit(*base, index, take_mapping_from(*base, index));
    if (wants_huge_pages(mapping, reader, *memory_))
      madvise(pointer(staged_[index]), mapping.size, MADV_HUGEPAGE);
    if (filled) targets.push_back({mapping.start, mapping.size, pointer(staged_[index]), !from_file});
  }
  reader.read(section, targets).value();
  read_twins(reader);
  if (device_ != nullptr) read_device(reader);
}

void AddressSpace::read_device(const image::Reader& reader) const {
  const image::Totals& totals = device_->totals;
  map_at(device_copy_, totals.raw, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE);
  madvise(pointer(device_copy_), totals.raw, MADV_DONTFORK);
  if (totals.zero <= totals.raw / 32) madvise(pointer(device_copy_), totals.raw, MADV_HUGEPAGE);
  reader.read(image::kDeviceSection, image::preloaded_layout(*device_, device_copy_)).value();
}

void AddressSpace::read_twins(const image::Reader& reader) const {
  std::map<uint32_t, std::vector<image::Target>> by_member;
  for (const auto& [range, member, source] : twins_) {
    const size_t index = index_at(range.start);
    const MappingRecord* home = index == staged_.size() ? nullptr : &saved_.mappings[index];
    if (home == nullptr || home->kind == MappingKind::shared_file ||
        range.size > home->start + home->size - range.start)
      fail(error("the image gives a process pages that it has not mapped"));
    by_member[member].push_back({source, range.size, pointer(staged_[index] + range.start - home->start),
                                 home->kind != MappingKind::private_file});
  }
  for (const auto& [member, targets] : by_member)
    reader.read(host::section_of_member(host::kMemorySection, member).view(), targets).value();
}

void AddressSpace::discard() { munmap(pointer(zone_.start), zone_.size); }

void AddressSpace::settle() {
  undo_patches();
  back_data_files();
  settle_vdso();
}

bool AddressSpace::has_pages(const MappingRecord& mapping) const {
  const auto extent = std::ranges::partition_point(
      memory_->extents, [&](const image::Extent& each) { return each.address + each.size <= mapping.start; });
  return (extent != memory_->extents.end() && extent->address < mapping.start + mapping.size) ||
         !inherited_in(mapping).empty() || has_twins(mapping);
}

bool AddressSpace::has_twins(const MappingRecord& mapping) const {
  const auto first = std::ranges::partition_point(
      twins_, [&](const auto& each) { return each.range.start < mapping.start; });
  return first != twins_.end() && first->range.start < mapping.start + mapping.size;
}

// The first and the last may reach beyond it.
std::span<const host::PageRange> AddressSpace::inherited_in(const MappingRecord& mapping) const {
  return {std::ranges::partition_point(
              inherited_, [&](const auto& each) { return each.start + each.size <= mapping.start; }),
          std::ranges::partition_point(
              inherited_, [&](const auto& each) { return each.start < mapping.start + mapping.size; })};
}

// Of the mapping that holds `address` and has pages, or else the number of mappings.
size_t AddressSpace::index_at(uint64_t address) const {
  const std::vector<MappingRecord>& all = saved_.mappings;
  const auto found =
      std::ranges::partition_point(all, [&](const MappingRecord& m) { return m.start + m.size <= address; });
  const bool holds =
      found != all.end() && found->start <= address && staged_[found - all.begin()] != 0 && has_pages(*found);
  return holds ? found - all.begin() : all.size();
}

// Moves the front of the mapping over from the parent's, whose pages so stay shared. It must stay one mapping
// for the kernel, so only one of the parent's can serve. Returns how many bytes that gave.
uint64_t AddressSpace::take_mapping_from(AddressSpace& base, size_t index) {
  const MappingRecord& mapping = saved_.mappings[index];
  const size_t source = base.index_at(mapping.start);
  if (source == base.staged_.size()) return 0;
  const MappingRecord& parents = base.saved_.mappings[source];
  if (mapping.kind != MappingKind::private_memory || parents.kind != mapping.kind ||
      map_flags(parents) != map_flags(mapping))
    return 0;
  const uint64_t size = std::min(mapping.size, parents.start + parents.size - mapping.start);
  if (mremap(pointer(base.staged_[source] + mapping.start - parents.start), size, mapping.size, kMove,
             pointer(staged_[index])) == MAP_FAILED)
    fail(os_error("cannot share {} of memory with its parent", format_bytes(size)));
  return size;
}

// Within the first `taken` bytes it drops what is not inherited. Beyond them it copies what is.
void AddressSpace::inherit(const AddressSpace& base, size_t index, uint64_t taken) {
  const MappingRecord& mapping = saved_.mappings[index];
  const auto staged = [&](uint64_t address) { return pointer(staged_[index] + address - mapping.start); };
  const uint64_t taken_end = mapping.start + taken;
  uint64_t kept_until = mapping.start;
  const auto drop_until = [&](uint64_t address) {
    if (const uint64_t end = std::min(address, taken_end);
        end > kept_until && madvise(staged(kept_until), end - kept_until, MADV_DONTNEED) != 0)
      fail(os_error("cannot drop a parent's pages"));
  };
  for (const host::PageRange& range : inherited_in(mapping)) {
    drop_until(range.start);
    kept_until = std::min(range.start + range.size, mapping.start + mapping.size);
    for (uint64_t at = std::max(range.start, taken_end), size = 0; at < kept_until; at += size) {
      const size_t source = base.index_at(at);
      if (source == base.staged_.size()) fail(error("the image gives a process pages that its parent lacks"));
      const MappingRecord& parents = base.saved_.mappings[source];
      size = std::min(kept_until, parents.start + parents.size) - at;
      std::memcpy(staged(at), pointer(base.staged_[source] + at - parents.start), size);
    }
  }
  drop_until(taken_end);
}

bool AddressSpace::is_usertrap(const MappingRecord& mapping) const {
  return saved_.text(mapping.name) == host::kUsertrapName;
}

void AddressSpace::undo_patches() {
  const std::vector<MappingRecord>& mappings = saved_.mappings;
  const auto undo = [&](const host::PatchedCall& call) {
    const auto home = std::ranges::partition_point(
        mappings, [&](const MappingRecord& each) { return each.start + each.size <= call.address; });
    if (home == mappings.end() || call.address - home->start > home->size - call.patch.size()) return;
    const uint64_t staged = staged_[home - mappings.begin()];
    if (staged == 0 || (home->protection & PROT_EXEC) == 0 || !has_pages(*home)) return;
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

void AddressSpace::choose_zone() {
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
  restorer_.size = Script::size_for(steps, values_.size() + kRoomForOwnValues + saved_.record.auxv.size);
  zone_.size = restorer_.start + restorer_.size;
  for (size_t index = 0; index < staged_.size(); ++index) {
    const MappingRecord& mapping = saved_.mappings[index];
    taken.push_back({mapping.start, mapping.size});
    if (mapping.kind == MappingKind::vvar) continue;
    if (mapping.kind == MappingKind::private_memory && !has_pages(mapping)) continue;
    // At the same offset in a huge page, mremap moves whole page tables.
    if (mapping.size >= kHugePage) zone_.size += (mapping.start - zone_.size) % kHugePage;
    staged_[index] = zone_.size;
    zone_.size += mapping.size;
  }
  if (device_ != nullptr) {
    device_copy_ = round_up(zone_.size + sys::kPageSize, kHugePage);
    zone_.size = device_copy_ + round_up(device_->totals.raw);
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
  device_copy_ += zone_.start;
  if (device_ != nullptr) values_ += fmt::format("{}={}", image::kPreloadedKey, device_copy_) + '\0';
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

void AddressSpace::map_shared_files(const std::function<Fd(const MappingRecord&)>& file_of) {
  for (size_t index = 0; index < staged_.size(); ++index) {
    const MappingRecord& mapping = saved_.mappings[index];
    if (mapping.kind != MappingKind::shared_file || saved_.is_segment(mapping)) continue;
    const Fd file = file_of(mapping);
    map_at(staged_[index], mapping.size, mapping.protection, map_flags(mapping), file.get(), mapping.offset);
  }
}

// A mapping may be any part of its segment. Given a size of 0, mremap makes another view of shared pages.
void AddressSpace::map_segments(const std::function<std::span<char>(uint64_t id)>& attached) {
  for (size_t index = 0; index < staged_.size(); ++index) {
    const MappingRecord& mapping = saved_.mappings[index];
    if (!saved_.is_segment(mapping)) continue;
    const std::span<char> segment = attached(mapping.inode);
    if (mapping.offset >= segment.size()) fail(error("the image maps a System V segment beyond its end"));
    if (mremap(&segment[mapping.offset], 0, mapping.size, kMove, pointer(staged_[index])) == MAP_FAILED)
      fail(os_error("cannot map a System V segment again"));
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
