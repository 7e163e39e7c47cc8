// Files that the app has opened for appending. Many programs close a log after each line, and a restart must
// cut it back all the same. This takes no lock, since open() may be called in a signal handler.
#pragma once

namespace hkc::host::files {

// For the hooks, before they open `path`: whether that would create a file, if anything depends on it.
bool is_yet_to_be_created(int folder, const char* path);
// And after. Beyond 1,024 files, or for a longer path, it does nothing.
void note_appended(int fd, bool created);

// For a checkpoint. A path for which `visit` returns false is forgotten.
void for_each_appended(bool (*visit)(void* context, const char* path), void* context);
void forget_appended();

}  // namespace hkc::host::files
