#include <linux/kcmp.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "src/base/log.h"
#include "src/host/files/inherited.h"
#include "src/host/files/kind.h"
#include "src/host/files/system.h"
#include "src/sys/text.h"

namespace hkc::host::files {
namespace {

struct Watch {
  int fd = 0;
  uint32_t events = 0;
  uint64_t data = 0;

  // A one-shot watch that has fired. The kernel gives every other one EPOLLERR.
  bool spent() const { return (events & EPOLLERR) == 0; }
  void fields(auto& io) { io(fd, events, data); }
};

struct Epoll {
  std::vector<Watch> watches;

  void fields(auto& io) { io(watches); }
};

bool is_epoll(const Probe& probe, const Saving&) { return probe.link == "anon_inode:[eventpoll]"; }

// A watch outlives its descriptor if a copy of that is open, and the number may since have been reused.
bool still_watches(int epoll, int fd, std::string_view line) {
  struct stat status{};
  if (fstat(fd, &status) != 0) return false;
  const long self = syscall(SYS_gettid);
  const kcmp_epoll_slot slot{static_cast<uint32_t>(epoll), static_cast<uint32_t>(fd), 0};
  if (const long order = syscall(SYS_kcmp, self, self, KCMP_EPOLL_TFD, fd, &slot); order >= 0)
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
      return refuse(probe,
                    fmt::format("an epoll set that still watches what descriptor {} used to be", watch.fd),
                    "remove descriptors from the set before closing them");
    }
    epoll.watches.push_back(watch);
  }
  return encode(epoll);
}

Fd open_epoll(const Description& description, Restoring&) {
  return with_flags(must_open(epoll_create1(EPOLL_CLOEXEC), "make an epoll set"), description);
}

void add(int epoll, const Watch& watch) {
  epoll_event event{watch.events, {.u64 = watch.data}};
  if (epoll_ctl(epoll, EPOLL_CTL_ADD, watch.fd, &event) == 0) return;
  if (errno != EPERM) fail(os_error("can't add descriptor {} to its epoll set again", watch.fd));
  log_warning("descriptor {} is now a file, which epoll can't watch; give the program a pipe there",
              watch.fd);
}

void finish_epoll(const Description& description, const Restoring&) {
  const int epoll = description.fds[0];
  std::vector<Watch> watches = decode<Epoll>(description.state).watches;
  const auto live = std::ranges::partition(watches, &Watch::spent);
  // Adding a spent watch arms it for hang-ups. Let those that have one fire now, unseen.
  std::for_each(watches.begin(), live.begin(), [&](const Watch& watch) { add(epoll, watch); });
  std::vector<epoll_event> unseen(watches.size() + 1);
  epoll_wait(epoll, unseen.data(), static_cast<int>(unseen.size()), 0);
  for (const Watch& watch : live) add(epoll, watch);
}

}  // namespace

const Kind kEpoll{KindId::epoll, is_epoll, save_epoll, nullptr, open_epoll, finish_epoll};

}  // namespace hkc::host::files
