#include "src/host/stopped/memory/pages.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "src/sys/io.h"
#include "src/sys/mapped_vector.h"
#include "src/sys/syscall.h"

namespace hkc::host {
namespace {

// PAGEMAP_SCAN, from Linux 6.7 on, skips empty page tables. Older headers lack it.
struct ScanRegion {
  uint64_t start, end, categories;
};
struct ScanRequest {
  uint64_t size, flags, start, end, walk_end;
  ScanRegion* regions;
  uint64_t region_count, max_pages, inverted, all_of, any_of, reported;
};
constexpr unsigned long kScan = _IOWR('f', 16, ScanRequest);
constexpr uint64_t kScanFile = 1U << 2U;
constexpr uint64_t kScanPresent = 1U << 3U;
constexpr uint64_t kScanSwapped = 1U << 4U;
constexpr uint64_t kScanZeroPage = 1U << 5U;
constexpr uint64_t kScanGuard = 1U << 8U;  // From Linux 6.15 on. These count as swapped, and fault when read.

constexpr uint64_t kEntryGuard = 1ULL << 58U;
constexpr uint64_t kEntryPresent = 1ULL << 63U;
constexpr uint64_t kEntrySwapped = 1ULL << 62U;
constexpr uint64_t kEntryFile = 1ULL << 61U;

constexpr uint64_t kBatch = 2048;  // Pages.

}  // namespace

std::span<const PageRun> PageFinder::own_pages(const Mapping& mapping) {
  runs_.clear();
  // gVisor has no pagemap, and never counts a page of a mapped file as anonymous.
  if (!pagemap_ && mapping.inode != 0 && !mapping.hugetlb) return found(compare_with_file(mapping), mapping);
  if (mapping.measured && !mapping.hugetlb) {
    // hkc may have written to a mapping of its own since that was measured.
    if (mapping.anonymous + mapping.swapped == 0 && !(mapping.protection & PROT_WRITE)) return {};
    if (mapping.anonymous == mapping.size) return found(false, mapping);
  }
  if (!pagemap_) return found(drop_zeros(mapping), mapping);
  if (scan(mapping, kScanGuard) || scan(mapping, 0)) return found(true, mapping);
  runs_.clear();
  return found(read_entries(mapping), mapping);
}

std::span<const PageRun> PageFinder::shared_pages(const Mapping& mapping) {
  runs_.clear();
  return found(mapping.measured && mapping.swapped == 0 && !mapping.hugetlb && ask_residency(mapping),
               mapping);
}

void PageFinder::add(uint64_t start, uint64_t size) {
  if (!runs_.empty() && runs_.back().start + runs_.back().size == start) {
    runs_.back().size += size;
  } else {
    runs_.push_back({start, size});
  }
}

std::span<const PageRun> PageFinder::found(bool exact, const Mapping& mapping) {
  if (!exact) {
    runs_.clear();
    add(mapping.start, mapping.size);
  }
  return {runs_.data(), runs_.size()};
}

bool PageFinder::scan(const Mapping& mapping, uint64_t unwanted) {
  runs_.clear();
  ScanRegion regions[256];
  unwanted |= mapping.inode ? kScanFile : kScanZeroPage;
  ScanRequest request{.size = sizeof request,
                      .start = mapping.start,
                      .end = mapping.end(),
                      .regions = regions,
                      .region_count = std::size(regions),
                      .inverted = unwanted,
                      .all_of = unwanted,
                      .any_of = kScanPresent | kScanSwapped,
                      .reported = kScanPresent};
  for (;;) {
    const long count = sys::call(SYS_ioctl, pagemap_.get(), kScan, &request);
    if (count < 0) return false;
    for (const ScanRegion& region : std::span(regions, count)) add(region.start, region.end - region.start);
    if (count < std::ssize(regions)) return true;
    request.start = regions[count - 1].end;
  }
}

bool PageFinder::read_entries(const Mapping& mapping) {
  uint64_t entries[kBatch];
  for (uint64_t at = mapping.start; at < mapping.end();) {
    const long bytes = sizeof(uint64_t) * std::min(kBatch, (mapping.end() - at) / sys::kPageSize);
    if (sys::call(SYS_pread64, pagemap_.get(), entries, bytes, at / sys::kPageSize * sizeof(uint64_t)) !=
        bytes)
      return false;
    for (const uint64_t entry : std::span(entries, bytes / sizeof(uint64_t))) {
      if ((entry & (kEntryPresent | kEntrySwapped)) && !(entry & (kEntryFile | kEntryGuard)))
        add(at, sys::kPageSize);
      at += sys::kPageSize;
    }
  }
  return true;
}

bool PageFinder::compare_with_file(const Mapping& mapping) {
  constexpr uint64_t kPiece = 1 << 20;
  char path[PATH_MAX] = {};
  mapping.name.copy(path, sizeof path - 1);
  const sys::RawFile file(path, O_NONBLOCK);
  const sys::RawFile memory("/proc/thread-self/mem");
  struct stat status = {};
  sys::MappedVector<char> buffer;
  if (sys::call(SYS_fstat, file.get(), &status) != 0 || !S_ISREG(status.st_mode) ||
      status.st_ino != mapping.inode || !buffer.reserve(2 * kPiece)) {
    return false;
  }
  // Pages past the end of the file hold nothing.
  const uint64_t file_end = sys::round_up(status.st_size);
  const uint64_t size = std::min(mapping.size, file_end - std::min(file_end, mapping.offset));
  char* in_memory = buffer.data();
  char* in_file = buffer.data() + kPiece;
  for (uint64_t at = 0; at < size; at += kPiece) {
    const long bytes = std::min(kPiece, size - at);
    const long got = sys::call(SYS_pread64, file.get(), in_file, bytes, mapping.offset + at);
    if (got < 0 || sys::call(SYS_pread64, memory.get(), in_memory, bytes, mapping.start + at) != bytes)
      return false;
    std::memset(in_file + got, 0, bytes - got);
    for (long page = 0; page < bytes; page += sys::kPageSize) {
      if (std::memcmp(in_memory + page, in_file + page, sys::kPageSize) != 0)
        add(mapping.start + at + page, sys::kPageSize);
    }
  }
  return true;
}

// gVisor allocates a page even for a read, so pieces with only zeros are given back at once.
bool PageFinder::drop_zeros(const Mapping& mapping) {
  constexpr uint64_t kPiece = 2 << 20;
  if (mapping.size <= kPiece || mapping.hugetlb || !(mapping.protection & PROT_READ)) return false;
  for (uint64_t at = mapping.start, size = 0; at < mapping.end(); at += size) {
    size = std::min(sys::round_up(at + 1, kPiece), mapping.end()) - at;
    if (size == kPiece && sys::is_zero(reinterpret_cast<const char*>(at), size)) {
      sys::call(SYS_madvise, at, size, MADV_DONTNEED);
    } else {
      add(at, size);
    }
  }
  return true;
}

bool PageFinder::ask_residency(const Mapping& mapping) {
  unsigned char resident[kBatch];
  for (uint64_t at = mapping.start; at < mapping.end();) {
    const uint64_t count = std::min(kBatch, (mapping.end() - at) / sys::kPageSize);
    if (sys::call(SYS_mincore, at, count * sys::kPageSize, resident) != 0) return false;
    for (const unsigned char page : std::span(resident, count)) {
      if (page & 1U) add(at, sys::kPageSize);
      at += sys::kPageSize;
    }
  }
  return true;
}

}  // namespace hkc::host
