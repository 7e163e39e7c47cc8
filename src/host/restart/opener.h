// How to make one kind of descriptor again. Each kind has a file in kinds/.
#pragma once

#include "src/host/restart/restoring.h"

namespace hkc::host::files {

// The functions fail(). Only `open` is required.
struct Opener {
  KindId id;
  // Changes nothing.
  void (*check)(const Description&, const Restoring&) = nullptr;
  Fd (*open)(const Description&, Restoring&) = nullptr;
  // Runs once every descriptor has its number.
  void (*finish)(const Description&, const Restoring&) = nullptr;
  // Runs once, before any descriptor of any kind is opened.
  void (*prepare)(Restoring&) = nullptr;
};

extern const Opener kStdioOpener, kRegularOpener, kPathOpener, kKernelFileOpener, kDeviceOpener, kPipeOpener,
    kEventfdOpener, kTimerfdOpener, kSignalfdOpener, kEpollOpener, kSocketPairOpener, kSocketOpener,
    kOutletOpener, kTcpOpener, kInotifyOpener, kPidfdOpener, kLeftoverOpener;

const Opener& opener_of(KindId id);
void prepare_openers(Restoring& restoring);

}  // namespace hkc::host::files
