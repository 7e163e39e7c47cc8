#include <linux/kcmp.h>
#include <sys/epoll.h>

#include <map>

#include "src/host/records/kinds.h"
#include "src/host/stopped/descriptors/inherited.h"
#include "src/host/stopped/descriptors/of_process.h"
#include "src/host/stopped/descriptors/system.h"
#include "src/host/stopped/kinds/kind.h"
#include "src/sys/syscall.h"
#include "src/sys/text.h"

namespace hkc::host::files {
namespace {

bool is_epoll(const Probe& probe, const Saving&) { return probe.link == "anon_inode:[eventpoll]"; }

// A watch outlives its descriptor if a copy of that is open, and the number may since have been reused.
bool still_watches(int epoll, int fd, std::string_view line) {
  struct stat status{};
  if (fstat(fd, &status) != 0) return false;
  const long self = sys::call(SYS_gettid);
  const kcmp_epoll_slot slot{static_cast<uint32_t>(epoll), static_cast<uint32_t>(fd), 0};
  if (const long order = sys::call(SYS_kcmp, self, self, KCMP_EPOLL_TFD, fd, &slot); order >= 0)
    return order == 0;
  return sys::after(line, " ino:").empty() || sys::number_after(line, " ino:", 16) == status.st_ino;
}

// Tells by trying to add each descriptor.
bool watches_anything(int epoll, std::span<const Probe> all) {
  for (const Probe& probe : all) {
    for (const int fd : probe.fds) {
      epoll_event nothing{};
      if (epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &nothing) == 0) {
        epoll_ctl(epoll, EPOLL_CTL_DEL, fd, &nothing);
      } else if (errno == EEXIST) {
        return true;
      }
    }
  }
  return false;
}

// What stands for a process is opened late too.
void add_late(int epoll, const Watch& watch, LateSteps& late) {
  const auto add = [epoll, watch] {
    epoll_event event{watch.events, {.u64 = watch.data}};
    // One that is spent is armed for hang-ups all the same, but a pidfd has none until its process is gone.
    return epoll_ctl(epoll, EPOLL_CTL_ADD, watch.fd, &event) == 0;
  };
  late.add(watch.fd, "add it to its epoll set again", add, LateSteps::Turn::last);
}

Result<std::string> save_epoll(const Probe& probe, Saving& saving) {
  if (saving.output == nullptr) return std::string();
  Epoll epoll;
  std::map<int, int> watches_of;
  const std::string info = probe.info();
  if (is_terse(info) && watches_anything(probe.fd, saving.all))
    return refuse(probe, "an epoll set, whose watches this kernel doesn't show");
  for (const std::string_view line : split(info, "\n")) {
    if (!line.starts_with("tfd:")) continue;
    const Watch watch{static_cast<int>(sys::number_after(line, "tfd:")),
                      static_cast<uint32_t>(sys::number_after(line, "events:", 16)),
                      sys::number_after(line, "data:", 16)};
    if (++watches_of[watch.fd] > 1 || !still_watches(probe.fd, watch.fd, line)) {
      return refuse(probe, compose("an epoll set that still watches what descriptor {} used to be", watch.fd),
                    "remove descriptors from the set before closing them");
    }
    if (stands_for_process(read_link(path_of_fd(watch.fd)))) {
      add_late(probe.fd, watch, saving.output->late);
    } else {
      epoll.watches.push_back(watch);
    }
  }
  return encode(epoll);
}

}  // namespace

const Kind kEpoll{KindId::epoll, is_epoll, save_epoll};

}  // namespace hkc::host::files
