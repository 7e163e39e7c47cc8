// stdio writes, seeks and closes inside libc, where no exported hook sees it. But it makes those calls
// through two tables of functions, which libc exports. So libhkc puts its own functions into them when it is
// loaded.
#pragma once

namespace hkc::hijack {

// A stream is about to be opened for writing. If this libc's tables are not as expected, the history is lost.
void require_hooked_streams();

}  // namespace hkc::hijack
