// Keeps hkc's descriptors out of listings of /proc/PID/fd. A program that counts its descriptors to find a
// leak would otherwise see new ones after a checkpoint.
#pragma once

#include <dirent.h>

namespace hkc::hijack {

// `path` leads from `folder` to the entry. It leaves errno alone.
bool is_hidden_descriptor(const dirent64& entry, int folder, const char* path);

}  // namespace hkc::hijack
