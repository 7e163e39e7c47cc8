// The memory of an MPI window that ranks share (MPI_Win_allocate_shared).
//
// It is a file in /dev/shm that is known by its name, whether or not it has been unlinked. Each rank's image
// lists it as a memfd of that name. Only a rank that has it open saves the contents; for those that just map
// it, the size is 0. At a restart, the ranks that list one name get one new file (restore/shared_windows.h).
//
// A forked child may still map a window that its rank has freed. No rank need have that one open, so the
// child's mapping is saved.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace hkc::host {

inline constexpr std::string_view kSharedWindowFolder = "/dev/shm/";
inline constexpr std::string_view kSharedWindowPrefix = "hkc-mpi-window-";

// For shm_open(), and as an image has it.
inline std::string shared_window_name(uint64_t token) {
  return std::string(kSharedWindowPrefix) + std::to_string(token);
}

inline bool is_shared_window_name(std::string_view name) { return name.starts_with(kSharedWindowPrefix); }

inline bool is_shared_window_path(std::string_view path) {
  return path.starts_with(kSharedWindowFolder) &&
         is_shared_window_name(path.substr(kSharedWindowFolder.size()));
}

}  // namespace hkc::host
