#include "src/host/restart/opener.h"

namespace hkc::host::files {
namespace {

constexpr std::array kOpeners{&kStdioOpener,    &kRegularOpener, &kPathOpener,       &kKernelFileOpener,
                              &kDeviceOpener,   &kPipeOpener,    &kEventfdOpener,    &kTimerfdOpener,
                              &kSignalfdOpener, &kEpollOpener,   &kSocketPairOpener, &kSocketOpener,
                              &kOutletOpener,   &kTcpOpener,     &kInotifyOpener,    &kPidfdOpener,
                              &kLeftoverOpener};

}  // namespace

void prepare_openers(Restoring& restoring) {
  for (const Opener* opener : kOpeners) {
    if (opener->prepare != nullptr) opener->prepare(restoring);
  }
}

const Opener& opener_of(KindId id) {
  for (const Opener* opener : kOpeners) {
    if (opener->id == id) return *opener;
  }
  fail_as_too_new(kRecordsSubject);
}

}  // namespace hkc::host::files
