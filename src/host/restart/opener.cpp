#include "src/host/restart/opener.h"

namespace hkc::host::files {

const Opener& opener_of(KindId id) {
  for (const Opener* opener :
       {&kStdioOpener, &kRegularOpener, &kPathOpener, &kKernelFileOpener, &kDeviceOpener, &kPipeOpener,
        &kEventfdOpener, &kTimerfdOpener, &kSignalfdOpener, &kEpollOpener, &kSocketPairOpener, &kSocketOpener,
        &kOutletOpener}) {
    if (opener->id == id) return *opener;
  }
  fail_as_too_new(kRecordsSubject);
}

}  // namespace hkc::host::files
