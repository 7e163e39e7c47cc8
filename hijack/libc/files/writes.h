#pragma once

#include <sys/uio.h>

#include <span>

#include "hijack/libc/hook.h"
#include "src/history/repeats/repeats.h"
#include "src/host/stopped/process/brief_step.h"

namespace hkc::hijack {

// Makes the app's write of `pieces`, less what a restart has left in the file already. `write` gets the count
// of bytes to leave out, and returns how many it has written. `change` describes the whole.
template <class Write>
long write_for_app(history::Change change, std::span<const iovec> pieces, const Write& write) {
  host::begin_brief_step();
  const uint64_t skipped = history::skip_repeated(change.fd, pieces);
  change.length -= skipped;
  long result = 0;
  if (skipped == 0 || change.length != 0) result = Call::record(change, [&] { return write(skipped); });
  host::end_brief_step();
  return skipped == 0 ? result : skipped + std::max(result, 0L);
}

}  // namespace hkc::hijack
