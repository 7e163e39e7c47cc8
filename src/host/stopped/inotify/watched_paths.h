// The paths that this process has given to inotify_add_watch(). The kernel shows only the inode of a watch,
// and a restart needs a name.
#pragma once

#include <string_view>

namespace hkc::host {

// Safe in a signal handler. It keeps each path once, and forgets those for which it has no room.
void note_watched_path(const char* path);
// Absolute paths, each followed by a zero byte. Some may be empty, or lead elsewhere by now.
std::string_view watched_paths();

}  // namespace hkc::host
