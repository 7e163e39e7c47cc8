// All that hkc-restart knows about a process: the image's sections, and the hand-over to the libhkc.so inside
// it.
//
// FROZEN. An old image holds an old libhkc.so, and must restart under a new hkc-restart. Threads, signals and
// timers have no records, because that library restores them from its own memory. Change nothing here without
// a new kRecordsVersion, and keep reading the old ones.
#pragma once

#include <cstdint>
#include <string_view>

#include "src/base/hash.h"

namespace hkc::host {

inline constexpr uint32_t kRecordsVersion = 1;

// A ProcessRecord, then its MappingRecords in order of address, then their text.
inline constexpr std::string_view kProcessSection = "process";
inline constexpr std::string_view kFilesSection = "files";
// Pages, by address.
inline constexpr std::string_view kMemorySection = "memory";

struct TextRecord {
  uint32_t offset = 0;
  uint32_t size = 0;
};

struct CpuRecord {
  uint32_t features[8] = {};        // CPUID registers; this_cpu.h says which.
  uint64_t saved_state = 0;         // XCR0: what a signal frame holds.
  uint32_t state_offsets[32] = {};  // Where in that frame each part lies.
};

// The start of the kernel's prctl_mm_map.
struct LayoutRecord {
  uint64_t start_code, end_code, start_data, end_data, start_brk, brk, start_stack;
  uint64_t arg_start, arg_end, env_start, env_end;
};

struct ProcessRecord {
  uint32_t version = kRecordsVersion;
  uint32_t mapping_count = 0;
  int32_t pid = 0;
  int32_t highest_tid = 0;
  uint64_t entry = 0;  // void entry(const HandOver*), called with every signal blocked and this FS base.
  uint64_t fs_base = 0;
  int64_t monotonic_ns = 0;
  int64_t boottime_ns = 0;
  LayoutRecord layout = {};
  TextRecord auxv;
  TextRecord program;  // /proc/self/exe.
  CpuRecord cpu;
};

enum class MappingKind : uint32_t {
  private_memory,  // Zeros, but for its pages in the image. Small files come back as this too.
  shared_memory,
  private_file,  // The file, but for its pages in the image.
  shared_file,   // From files::Restorer.
  vvar,
  vdso,  // Its pages are in the image.
};

enum MappingFlag : uint32_t {
  kGrowsDown = 1U << 0U,
  kNoReserve = 1U << 1U,
  kDontFork = 1U << 2U,
  kWipeOnFork = 1U << 3U,
  kDontDump = 1U << 4U,
  kHugePages = 1U << 5U,
  kNoHugePages = 1U << 6U,
  kLocked = 1U << 7U,
  kSequential = 1U << 8U,
  kRandom = 1U << 9U,
  kMergeable = 1U << 10U,
  kDroppable = 1U << 11U,
};

struct MappingRecord {
  uint64_t start = 0;
  uint64_t size = 0;
  MappingKind kind = MappingKind::private_memory;
  uint16_t protection = 0;
  uint16_t flags = 0;
  TextRecord name;
  uint64_t offset = 0;
  uint64_t device = 0;
  uint64_t inode = 0;
  Hash identity;  // private_file: see mapped_file.h.
  Hash contents;
};

enum HandOverFlag : uint32_t {
  kOriginalIds = 1U << 0U,       // Thread ids can be chosen, through ns_last_pid.
  kDropCapabilities = 1U << 1U,  // They came with a user namespace.
  kBelowRoot = 1U << 2U,         // It is one of a job's processes, and not the first.
  kInForeground = 1U << 3U,      // hkc-restart has its terminal, so a group of the job may take that.
};

struct HandOver {
  uint32_t version = kRecordsVersion;
  uint32_t flags = 0;
  uint64_t restorer_start = 0;  // Holds the restorer, its stack and all of this; to be unmapped.
  uint64_t restorer_size = 0;
  const char* values = nullptr;  // NAME=VALUE strings, each ended by a zero byte.
  uint64_t values_size = 0;
};

// Calls `visit` with each name and value.
template <class Visit>
void for_each_value(const HandOver& hand_over, const Visit& visit) {
  for (std::string_view text(hand_over.values, hand_over.values_size); !text.empty();) {
    const std::string_view entry = text.substr(0, text.find('\0'));
    const size_t equals = entry.find('=');
    visit(entry.substr(0, equals), entry.substr(equals + 1));
    text.remove_prefix(entry.size() + 1);
  }
}

static_assert(sizeof(ProcessRecord) == 320 && sizeof(MappingRecord) == 88 && sizeof(HandOver) == 40);

}  // namespace hkc::host
