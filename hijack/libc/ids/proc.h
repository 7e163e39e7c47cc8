// Ids in the paths of /proc, for the hooks that give paths.
#pragma once

#include "hijack/libc/hook.h"

namespace hkc::hijack {

// The handlers of readlink and realpath.
long reads_link(Call& call);
long resolves_path(Call& call);

}  // namespace hkc::hijack
