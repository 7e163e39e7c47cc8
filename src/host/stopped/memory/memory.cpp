#include "src/host/stopped/memory/memory.h"

#include <cerrno>
#include <tuple>
#include <utility>

#include "src/host/records/usertrap.h"
#include "src/host/stopped/common/mappings.h"
#include "src/host/stopped/memory/hash_cache.h"
#include "src/host/stopped/memory/mapped_file.h"
#include "src/host/stopped/memory/skipped.h"
#include "src/sys/io.h"
#include "src/sys/mapped_vector.h"
#include "src/sys/proc.h"
#include "src/sys/syscall.h"
#include "src/sys/text.h"

namespace hkc::host {
namespace {

constexpr uint64_t kVastMapping = 1ULL << 40U;

bool clone_misses(const Mapping& mapping, Backing backing) {
  if (backing == Backing::shared_anonymous) return true;
  const bool is_private = backing == Backing::anonymous || backing == Backing::private_file;
  // When the pool of huge pages runs out, the kernel takes them away from the child.
  return is_private && (mapping.hugetlb || (mapping.flags & (kDontFork | kWipeOnFork)));
}

bool can_undo_patches(const Mapping& usertrap) {
  return for_each_patched_call({reinterpret_cast<const char*>(usertrap.start), usertrap.size}, usertrap.start,
                               [](const PatchedCall&) {});
}

MappingKind kind_of(Backing backing) {
  switch (backing) {
    case Backing::shared_anonymous: return MappingKind::shared_memory;
    case Backing::shared_file: return MappingKind::shared_file;
    case Backing::vvar: return MappingKind::vvar;
    case Backing::vdso: return MappingKind::vdso;
    default: return MappingKind::private_memory;
  }
}

}  // namespace

bool MemorySnapshot::list() {
  smaps_.reserve(1 << 20);
  if (const long result = sys::read_proc("/proc/thread-self/smaps", smaps_)) {
    return refusal_.failed_to("read /proc/self/smaps", result);
  }
  program_ = program_path();
  sys::MappedVector<OwnRange> own;
  list_own_ranges(own);
  Mapping mapping;
  for (std::string_view text = smaps_.bytes(); !text.empty();) {
    const Mapping previous = std::exchange(mapping, take_mapping(text));
    name_vdso(mapping, previous);
    const Backing backing = backing_of(mapping, refusal_);
    if (backing == Backing::unsupported) return false;
    if (mapping.name == kUsertrapName && !can_undo_patches(mapping))
      return refusal_.because("run gVisor with --systrap-disable-syscall-patching",
                              "this gVisor patches system calls in a way that hkc cannot undo");
    if (backing != Backing::kernel) add_entries(mapping, backing, own);
  }
  if (own.failed() || entries_.failed()) return refusal_.failed_to("list the mappings", -ENOMEM);
  for (Entry& entry : entries_) {
    const Mapping& m = entry.mapping;
    if (is_data(entry)) entry.modified_ns = modified_ns(m);
    if (entry.backing == Backing::shared_file) continue;
    if (m.hugetlb) {
      background_cost_ += m.size;
    } else {
      background_cost_ += std::min(m.size, (m.shared ? m.resident : m.anonymous) + m.swapped);
    }
  }
  return check_aliases();
}

void MemorySnapshot::list_own_ranges(sys::MappedVector<OwnRange>& own) const {
  const auto add = [&](uintptr_t start, size_t size, bool stays_mapped) {
    if (start && size) own.push_back({{start, sys::round_up(size)}, stays_mapped});
  };
  add(reinterpret_cast<uintptr_t>(smaps_.data()), smaps_.mapped_bytes(), false);
  add(reinterpret_cast<uintptr_t>(FileHashCache::start()), FileHashCache::size(), false);
  add(left_out_.start, left_out_.size, false);
  if (writer_ != nullptr) {
    for (const image::MemoryRange& range : writer_->own_memory()) add(range.start, range.size, false);
  }
  for (const SkippedRange& range : skipped_ranges()) add(range.start, range.size, true);
  std::ranges::sort(own, {}, [](const OwnRange& each) { return each.range.start; });
}

// The kernel joins neighbours, so hkc's own memory may be a part of one of the app's mappings.
void MemorySnapshot::add_entries(Mapping mapping, Backing backing, std::span<const OwnRange> own) {
  const auto take_front = [&](uint64_t end, bool stays_mapped, bool skipped) {
    Mapping front = mapping;
    front.size = std::clamp(end, mapping.start, mapping.end()) - mapping.start;
    if (stays_mapped && front.size) entries_.push_back({front, backing, skipped || mapping.droppable, false});
    mapping.start += front.size;
    mapping.offset += front.size;
    mapping.size -= front.size;
  };
  for (const auto& [range, stays_mapped] : own) {
    if (range.start >= mapping.end() || range.start + range.size <= mapping.start) continue;
    mapping.measured = false;
    take_front(range.start, true, false);
    take_front(range.start + range.size, stays_mapped, true);
  }
  take_front(mapping.end(), true, false);
}

// Each shared anonymous mapping comes back as memory of its own, which is wrong for two views of the same
// pages.
bool MemorySnapshot::check_aliases() {
  sys::MappedVector<Mapping> shared;
  for (const Entry& entry : entries_) {
    if (entry.backing == Backing::shared_anonymous && entry.mapping.inode) shared.push_back(entry.mapping);
  }
  std::ranges::sort(shared, {}, [](const Mapping& m) { return std::tuple(m.device, m.inode, m.offset); });
  const Mapping* twin = std::ranges::adjacent_find(shared, [](const Mapping& a, const Mapping& b) {
    return a.device == b.device && a.inode == b.inode && a.offset + a.size > b.offset;
  });
  if (shared.failed()) return refusal_.failed_to("list the mappings", -ENOMEM);
  return twin == shared.end() ||
         refusal_.because("map a memfd twice instead",
                          "the shared anonymous memory at 0x{} is also mapped at 0x{}",
                          sys::in_hex(twin[0].start), sys::in_hex(twin[1].start));
}

bool MemorySnapshot::is_data(const Entry& entry) const {
  const Mapping& m = entry.mapping;
  return entry.backing == Backing::private_file && m.name != program_.data() &&
         m.base_name().find(".so") == std::string_view::npos;
}

bool MemorySnapshot::find_followed_files(FollowedFiles& followed) const {
  sys::MappedVector<Mapping> private_ones;
  sys::MappedVector<Mapping> shared_ones;
  for (const Entry& entry : entries_) {
    const Mapping& m = entry.mapping;
    if (entry.backing == Backing::shared_file) shared_ones.push_back(m);
    if (is_data(entry) && (m.protection & PROT_EXEC) == 0 && file_travels(m, program_.data()))
      private_ones.push_back(m);
  }
  return followed.note(private_ones, shared_ones, refusal_);
}

void MemorySnapshot::treat_as_file(uint64_t device, uint64_t inode) {
  for (Entry& entry : entries_) {
    if (entry.backing == Backing::shared_anonymous && entry.mapping.device == device &&
        entry.mapping.inode == inode)
      entry.backing = Backing::shared_file;
  }
}

std::span<const PageRun> MemorySnapshot::pages_of(const Entry& entry, PageFinder& finder) const {
  if (entry.skipped) return {};
  return entry.mapping.shared ? finder.shared_pages(entry.mapping) : finder.own_pages(entry.mapping);
}

bool MemorySnapshot::copy_what_a_clone_misses() {
  PageFinder finder;
  // That is gVisor, which obeys MADV_DONTFORK and does not show it.
  if (!finder.has_pagemap()) return false;
  uint64_t total = 0;
  for (Entry& entry : entries_) {
    if (!clone_misses(entry.mapping, entry.backing)) continue;
    // These are rare, and simpler to save in the foreground.
    if (entry.backing == Backing::private_file) return false;
    const auto runs = pages_of(entry, finder);
    if (!runs.empty() && !(entry.mapping.protection & PROT_READ)) return false;
    for (const PageRun& run : runs) copies_.push_back({run, std::exchange(total, total + run.size)});
  }
  if (finder.failed() || copies_.failed() || !copied_bytes_.reserve(total)) return false;
  sys::call(SYS_madvise, copied_bytes_.data(), copied_bytes_.mapped_bytes(), MADV_HUGEPAGE);
  for (const Copy& copy : copies_)
    copied_bytes_.append({reinterpret_cast<const char*>(copy.run.start), copy.run.size});
  for (Entry& entry : entries_) entry.copied = clone_misses(entry.mapping, entry.backing);
  return true;
}

bool MemorySnapshot::find_pages(ProcessRecord record) {
  PageFinder finder;
  for (const Entry& entry : entries_) save_entry(entry, finder);
  if (!copied_bytes_.empty()) {
    for (const Copy& copy : copies_)
      pieces_.push_back(
          {copy.run.start, copy.run.size, reinterpret_cast<uintptr_t>(&copied_bytes_[copy.offset])});
  }
  record.mapping_count = records_.size();
  record.program = add_text(program_.data());
  describe_layout(record);
  description_.append({reinterpret_cast<const char*>(&record), sizeof record});
  for (const std::string_view part : {records_.bytes(), text_.bytes()}) description_.append(part);
  if (finder.failed() || records_.failed() || text_.failed() || pieces_.failed() || description_.failed())
    refusal_.failed_to("describe the mappings", -ENOMEM);
  return !refusal_;
}

void MemorySnapshot::add_to(image::RawWriter& writer) {
  for (const PagePiece& piece : pieces_) {
    if (piece.may_fault) {
      writer.add_file(kMemorySection, piece.address, memory_fd(), piece.source, piece.size);
    } else {
      writer.add(kMemorySection, piece.address, reinterpret_cast<const void*>(piece.source), piece.size);
    }
  }
  writer.add_blob(kProcessSection, description());
}

bool MemorySnapshot::check_data_files() {
  for (const Entry& entry : entries_) {
    const int64_t now = entry.modified_ns == 0 ? 0 : modified_ns(entry.mapping);
    if (now == 0 || now == entry.modified_ns) continue;
    return refusal_.because("ask again", "the mapped file {} changed while it was being saved",
                            entry.mapping.name);
  }
  return true;
}

void MemorySnapshot::save_entry(const Entry& entry, PageFinder& finder) {
  const Mapping& mapping = entry.mapping;
  MappingRecord record{mapping.start,
                       mapping.size,
                       kind_of(entry.backing),
                       static_cast<uint16_t>(mapping.protection),
                       static_cast<uint16_t>(mapping.flags),
                       add_text(mapping.name),
                       mapping.offset,
                       mapping.device,
                       mapping.inode};
  const bool anonymous = entry.backing == Backing::anonymous || entry.backing == Backing::shared_anonymous;
  if (entry.backing == Backing::gpu_hole) {
    record.protection = PROT_NONE;
    record.flags = kNoReserve;
  } else if (entry.backing == Backing::vdso) {
    add_pages(mapping, {mapping.start, mapping.size}, false);
  } else if (entry.backing == Backing::private_file && !refer_to_file(mapping, record)) {
    add_pages(mapping, {mapping.start, bytes_before_end_of_file(mapping)}, true);
  } else if (entry.backing == Backing::private_file || (anonymous && !entry.copied)) {
    const std::span<const PageRun> runs = pages_of(entry, finder);
    for (const PageRun& run : runs) add_pages(mapping, run, !anonymous);
    if (entry.backing == Backing::anonymous && mapping.size >= kVastMapping)
      return add_in_stretches(record, runs);
  }
  records_.push_back(record);
}

// A restart needs free addresses for each mapping that has pages, and a sanitizer's shadow takes most of
// them. So the long empty parts become mappings of their own.
void MemorySnapshot::add_in_stretches(MappingRecord record, std::span<const PageRun> runs) {
  constexpr uint64_t kLongGap = 1ULL << 30U;
  const uint64_t end = record.start + record.size;
  const auto cut_at = [&](uint64_t address) {
    record.size = address - record.start;
    if (record.size != 0) records_.push_back(record);
    record.start = address;
  };
  uint64_t filled_until = record.start;
  for (const PageRun& run : runs) {
    if (run.start - filled_until >= kLongGap) {
      cut_at(filled_until);
      cut_at(run.start);
    }
    filled_until = run.start + run.size;
  }
  cut_at(filled_until);
  cut_at(end);
}

// False if the file is to travel in the image instead.
bool MemorySnapshot::refer_to_file(const Mapping& mapping, MappingRecord& record) {
  if (file_travels(mapping, program_.data())) return false;
  const sys::RawFile file(path_of(mapping).data());
  struct stat status = {};
  if (sys::call(SYS_fstat, file.get(), &status) != 0 || status.st_ino != mapping.inode) return false;
  const auto contents = FileHashCache::hash(file.get(), status, mapping.offset, mapping.size);
  if (!contents) return false;
  record.kind = MappingKind::private_file;
  record.identity = identity_of(status);
  record.contents = *contents;
  return true;
}

// Pages past the end of a file can't be read. The file may have no name to ask by, so ask the pages.
uint64_t MemorySnapshot::bytes_before_end_of_file(const Mapping& mapping) {
  const auto readable = [&](uint64_t page) {
    char byte = 0;
    return sys::call(SYS_pread64, memory_fd(), &byte, 1, mapping.start + page * sys::kPageSize) == 1;
  };
  uint64_t low = 0;
  uint64_t high = mapping.size / sys::kPageSize - 1;
  if (readable(high)) return mapping.size;
  while (low < high) {
    const uint64_t middle = (low + high) / 2;
    if (readable(middle)) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low * sys::kPageSize;
}

// A file can shrink under its mapping. Through /proc that is an error, and not a SIGBUS.
void MemorySnapshot::add_pages(const Mapping& mapping, PageRun run, bool may_fault) {
  if (run.size == 0) return;
  const bool is_private = !mapping.shared && mapping.name != "[vdso]" && mapping.name != kUsertrapName;
  pieces_.push_back(
      {run.start, run.size, run.start, may_fault || !(mapping.protection & PROT_READ), is_private});
}

int MemorySnapshot::memory_fd() {
  if (!memory_) memory_.emplace("/proc/thread-self/mem");
  if (!*memory_) refusal_.failed_to("open /proc/self/mem", memory_->get());
  return memory_->get();
}

TextRecord MemorySnapshot::add_text(std::string_view text) {
  const TextRecord record{static_cast<uint32_t>(text_.size()), static_cast<uint32_t>(text.size())};
  text_.append(text);
  return record;
}

void MemorySnapshot::describe_layout(ProcessRecord& record) {
  char buffer[2048];
  record.auxv = add_text(sys::read_proc("/proc/thread-self/auxv", buffer));
  std::string_view stat = sys::read_proc("/proc/thread-self/stat", buffer);
  stat.remove_prefix(stat.rfind(')') + 1);
  uint64_t field[52] = {};  // Numbered as in proc(5).
  for (size_t index = 3; index < std::size(field); ++index) {
    std::string_view word = sys::take_word(stat);
    field[index] = sys::take_number(word);
  }
  const uint64_t brk = sys::call(SYS_brk, 0);
  record.layout = {field[26], field[27], field[45], field[46], field[47], brk,
                   field[28], field[48], field[49], field[50], field[51]};
}

}  // namespace hkc::host
