#include "src/host/stopped/kinds/kind.h"

#include <fcntl.h>

#include <array>

#include "src/host/stopped/descriptors/inherited.h"
#include "src/host/stopped/descriptors/system.h"
#include "src/host/stopped/sockets/options.h"

namespace hkc::host::files {
namespace {

// The first that matches a descriptor saves it.
constexpr std::array kKinds{&kStdio,    &kLeftover, &kPidfd,      &kInotify, &kKernelFile, &kPath,
                            &kDevice,   &kRegular,  &kOutlet,     &kPipe,    &kEventfd,    &kTimerfd,
                            &kSignalfd, &kEpoll,    &kSocketPair, &kTcp,     &kSocket};

const Kind* kind_of(const Probe& probe, const Saving& saving) {
  for (const Kind* kind : kKinds) {
    if (kind->matches(probe, saving)) return kind;
  }
  return nullptr;
}

}  // namespace

bool is_saved_by_link(std::string_view link) {
  const Probe probe{.link = std::string(link)};
  const Saving nothing{{}, Sockets::refuse};
  return std::ranges::any_of(std::array{&kEventfd, &kTimerfd, &kSignalfd, &kEpoll, &kInotify, &kPidfd},
                             [&](const Kind* kind) { return kind->matches(probe, nothing); });
}

Result<Description> describe(const Probe& probe, Saving& saving) {
  const Kind* kind = kind_of(probe, saving);
  if (kind == nullptr) {
    constexpr std::string_view kAnonymous = "anon_inode:";
    const size_t prefix = probe.link.starts_with(kAnonymous) ? kAnonymous.size() : 0;
    return refuse(probe, compose("{}, a kind that hkc can't save", probe.link.substr(prefix)));
  }
  const bool is_launchers = kind == &kStdio || kind == &kLeftover;
  if ((probe.flags & O_ASYNC) != 0 && !is_launchers) {
    return refuse(probe, compose("{} with signal-driven I/O (O_ASYNC), which hkc can't save", probe.link));
  }
  Result<std::string> state = kind->save(probe, saving);
  if (!state) {
    const Error& cause = state.error();
    return cause.os_error == 0 ? cause : cause.within(probe.name());
  }
  if (S_ISSOCK(probe.status.st_mode) && !is_launchers && has_hidden_filter(probe.fd))
    return refuse(probe, "a socket with an eBPF filter, which hkc can't save");
  // That is the only sign of F_NOTIFY.
  if (f_owner_ex owner{}; !is_launchers && fcntl(probe.fd, F_GETOWN_EX, &owner) == 0 && owner.pid != 0)
    return refuse(probe,
                  compose("{} that sends signals (F_SETOWN or F_NOTIFY), which hkc can't save", probe.link));
  return Description{kind->id, probe.fds, probe.flags, std::move(state.unchecked())};
}

}  // namespace hkc::host::files
