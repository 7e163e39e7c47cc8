// The kinds of System V object, as images and the job's registry name them.
#pragma once

#include <cstdint>
#include <string_view>

namespace hkc::host {

enum class IpcKind : uint8_t { memory, semaphores, messages };
constexpr IpcKind last_value(IpcKind) { return IpcKind::messages; }

// Whether a name from /proc/PID/maps is that of a shared memory segment. The line's inode is then its id.
inline bool is_segment_name(std::string_view name) {
  return name.starts_with("/SYSV") && name.ends_with(" (deleted)");
}

}  // namespace hkc::host
