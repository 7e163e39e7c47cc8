// A signalfd is only a mask: the signals that wait behind it belong to the process.
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "src/host/files/inherited.h"
#include "src/host/files/kind.h"
#include "src/host/files/system.h"
#include "src/sys/text.h"

namespace hkc::host::files {
namespace {

struct Signalfd {
  uint64_t mask = 0;

  void fields(auto& io) { io(mask); }
};

bool is_signalfd(const Probe& probe, const Saving&) { return probe.link == "anon_inode:[signalfd]"; }

Result<std::string> save_signalfd(const Probe& probe, Saving&) {
  const std::string info = probe.info();
  if (is_terse(info)) return refuse(probe, "a signalfd, whose mask this kernel doesn't show");
  return encode(Signalfd{sys::number_after(info, "sigmask:", 16)});
}

Fd open_signalfd(const Description& description, Restoring&) {
  const uint64_t mask = decode<Signalfd>(description.state).mask;
  const auto fd = static_cast<int>(syscall(SYS_signalfd4, -1, &mask, sizeof mask, SFD_CLOEXEC));
  return with_flags(must_open(fd, "make a signalfd"), description);
}

}  // namespace

const Kind kSignalfd{KindId::signalfd, is_signalfd, save_signalfd, nullptr, open_signalfd};

}  // namespace hkc::host::files
