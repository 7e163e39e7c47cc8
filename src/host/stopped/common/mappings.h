// The lines of /proc/self/maps and smaps, and what each is to a checkpoint.
#pragma once

#include <string_view>

#include "src/host/records/process.h"
#include "src/host/stopped/common/refusal.h"

namespace hkc::host {

// The name of the memfd whose mappings keep the driver's addresses for it; see holes.h.
inline constexpr const char* kCoverName = "hkc-kept-for-the-driver";

// Whether a name from /proc is that of one of the driver's devices.
inline bool is_gpu_device(std::string_view path) { return path.starts_with("/dev/nvidia"); }

struct Mapping {
  uint64_t start = 0;
  uint64_t size = 0;
  uint64_t offset = 0;
  uint64_t device = 0;
  uint64_t inode = 0;
  int protection = 0;
  bool shared = false;
  std::string_view name;

  // These come from smaps only.
  bool measured = false;
  uint64_t resident = 0;   // Bytes, as are the next two.
  uint64_t anonymous = 0;  // Those in memory that are the process's own.
  uint64_t swapped = 0;
  uint32_t flags = 0;  // MappingFlags.
  bool hugetlb = false;
  bool droppable = false;        // The kernel may zero it at any time.
  const char* exotic = nullptr;  // A property that no restart brings back.

  uint64_t end() const { return start + size; }
  bool deleted() const { return name.ends_with(" (deleted)"); }
  bool is_cover() const;
  std::string_view base_name() const { return name.substr(name.rfind('/') + 1); }
};

// Removes the first mapping from `text`, which must outlive it.
Mapping take_mapping(std::string_view& text);

// Some versions of gVisor give the vDSO no name. It follows its data.
void name_vdso(Mapping& mapping, const Mapping& previous);

enum class Backing {
  anonymous,
  shared_anonymous,
  private_file,
  shared_file,
  gpu_hole,  // What the driver leaves mapped of its devices, and covers. Only the addresses matter.
  vvar,
  vdso,
  kernel,  // The same in every process, or made again on demand.
  unsupported,
};

// For `unsupported`, `refusal` says why.
Backing backing_of(const Mapping& mapping, Refusal& refusal);

}  // namespace hkc::host
