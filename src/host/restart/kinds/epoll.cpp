#include <sys/epoll.h>

#include <algorithm>

#include "src/base/log.h"
#include "src/host/records/kinds.h"
#include "src/host/restart/opener.h"

namespace hkc::host::files {
namespace {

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

const Opener kEpollOpener{KindId::epoll, nullptr, open_epoll, finish_epoll};

}  // namespace hkc::host::files
