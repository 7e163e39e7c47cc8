#include "src/history/format/layout.h"

#include <sys/random.h>
#include <sys/stat.h>

#include "src/history/format/frames.h"
#include "src/sys/io.h"
#include "src/sys/time.h"

namespace hkc::history {

uint64_t kept_bytes_of(int folder, uint64_t epoch) {
  if (sys::call(SYS_faccessat, folder, kept_path(epoch).c_str(), 0) != 0) return 0;
  const OpenedAt log(folder, log_path(epoch).c_str(), O_RDONLY | O_NOFOLLOW);
  const long size = sys::call(SYS_lseek, log.get(), 0, SEEK_END);
  FrameEnd end;
  const bool found = size > 0 && sys::read_at(log.get(), &end, sizeof end, size - sizeof end) == 0;
  return found && end.check == end.checksum() ? end.kept_bytes : 0;
}

void drop_kept(int folder, uint64_t epoch) {
  const InnerPath kept = kept_path(epoch);
  for_each_entry(folder, kept.c_str(),
                 [](int parent, std::string_view name) { sys::call(SYS_unlinkat, parent, name.data(), 0); });
  sys::call(SYS_unlinkat, folder, kept.c_str(), AT_REMOVEDIR);
}

sys::FixedText<17> unique_name() {
  uint64_t random = 0;
  sys::call(SYS_getrandom, &random, sizeof random, GRND_NONBLOCK);
  return sys::FixedText<17>("{}", sys::in_hex(random ^ sys::kernel_clock(CLOCK_REALTIME)));
}

}  // namespace hkc::history
