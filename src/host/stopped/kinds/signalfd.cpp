// A signalfd is only a mask: the signals that wait behind it belong to the process.
#include "src/host/records/kinds.h"
#include "src/host/stopped/descriptors/inherited.h"
#include "src/host/stopped/kinds/kind.h"
#include "src/sys/text.h"

namespace hkc::host::files {
namespace {

bool is_signalfd(const Probe& probe, const Saving&) { return probe.link == "anon_inode:[signalfd]"; }

Result<std::string> save_signalfd(const Probe& probe, Saving&) {
  const std::string info = probe.info();
  if (is_terse(info)) return refuse(probe, "a signalfd, whose mask this kernel doesn't show");
  return encode(Signalfd{sys::number_after(info, "sigmask:", 16)});
}

}  // namespace

const Kind kSignalfd{KindId::signalfd, is_signalfd, save_signalfd};

}  // namespace hkc::host::files
