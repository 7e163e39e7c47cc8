// Files that the app has opened for appending. Many programs close a log after each line, and a restart must
// cut it back all the same. No locks and no malloc: open() may be called in a signal handler.
#pragma once

#include <cstddef>
#include <functional>

namespace hkc::host::files {

// hkc-restart's word that paths were mapped, so those noted before may now be another run's.
inline constexpr const char* kPathsMappedKey = "paths_mapped";

inline constexpr size_t kLongestAppendedPath = 1000;

// For the hooks, before they open `path`: whether that would create a file, if anything depends on it.
bool is_yet_to_be_created(int folder, const char* path);
// And after. Beyond 1,024 files, or for a longer path, it does nothing.
void note_appended(int fd, bool created);

// While threads are stopped. A path for which `visit` returns false is forgotten.
void for_each_appended(const std::function<bool(const char* path)>& visit);
void forget_appended();

}  // namespace hkc::host::files
