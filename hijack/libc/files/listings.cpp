// Directory streams, which may go on after a restart with names that the process holds (held_names.h).
#include <dirent.h>

#include "hijack/libc/hook.h"
#include "hijack/libc/ids/proc.h"
#include "src/host/stopped/descriptors/held_names.h"

namespace hkc::hijack {
namespace {

// closedir() takes a null pointer, and fails.
int descriptor_of_stream(const Call& call) {
  DIR* const stream = call.argument<DIR*>(0);
  return stream == nullptr ? -1 : dirfd(stream);
}

long reads_stream(Call& call) {
  const int fd = descriptor_of_stream(call);
  host::files::note_readdir(fd);
  const long entry = reads_folder(call);
  return entry != 0 ? entry : reinterpret_cast<long>(host::files::take_held_name(fd));
}

long ends_listing(Call& call) {
  host::files::forget_stream(descriptor_of_stream(call));
  return call();
}

}  // namespace

HKC_FUNCTION(readdir, "", reads_stream)
HKC_FUNCTION(rewinddir, "", ends_listing)
HKC_FUNCTION(seekdir, "", ends_listing)
HKC_FUNCTION(closedir, "", ends_listing)

HKC_ALIAS(readdir64, readdir)

}  // namespace hkc::hijack
