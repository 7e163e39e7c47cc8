#include "src/host/stopped/kinds/kind.h"

#include <fcntl.h>

#include <array>

#include "src/host/stopped/descriptors/inherited.h"
#include "src/host/stopped/descriptors/system.h"

namespace hkc::host::files {
namespace {

// The first that matches a descriptor saves it.
constexpr std::array kKinds{&kStdio,   &kKernelFile, &kPath,     &kDevice, &kRegular,    &kOutlet, &kPipe,
                            &kEventfd, &kTimerfd,    &kSignalfd, &kEpoll,  &kSocketPair, &kTcp,    &kSocket};

const Kind* kind_of(const Probe& probe, const Saving& saving) {
  for (const Kind* kind : kKinds) {
    if (kind->matches(probe, saving)) return kind;
  }
  return nullptr;
}

}  // namespace

Result<Description> describe(const Probe& probe, Saving& saving) {
  const Kind* kind = kind_of(probe, saving);
  if (kind == nullptr) {
    constexpr std::string_view kAnonymous = "anon_inode:";
    const size_t prefix = probe.link.starts_with(kAnonymous) ? kAnonymous.size() : 0;
    return refuse(probe, compose("{}, a kind that hkc can't save", probe.link.substr(prefix)));
  }
  if ((probe.flags & O_ASYNC) != 0 && kind != &kStdio) {
    return refuse(probe, compose("{} with signal-driven I/O (O_ASYNC), which hkc can't save", probe.link));
  }
  Result<std::string> state = kind->save(probe, saving);
  if (!state) {
    const Error& cause = state.error();
    return cause.os_error == 0 ? cause : cause.within(probe.name());
  }
  return Description{kind->id, probe.fds, probe.flags, std::move(state.unchecked())};
}

}  // namespace hkc::host::files
