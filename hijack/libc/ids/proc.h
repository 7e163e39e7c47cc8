// Ids in the paths of /proc, for the hooks that give paths.
#pragma once

#include "hijack/libc/hook.h"

namespace hkc::hijack {

// The handlers of readlink, realpath, readdir and scandir.
long reads_link(Call& call);
long resolves_path(Call& call);
long reads_folder(Call& call);
long scans_folder(Call& call);

// For dlopen(), since the loader looks at /proc itself: to open such a path, and for the program's $ORIGIN.
// Null if `name` is right as it is. Another name is never freed.
const char* real_library_name(const char* name, const void* caller);

}  // namespace hkc::hijack
