// A kind of descriptor: how to know one, save it and make it again. Each has a file in kinds/.
#pragma once

#include <array>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "src/base/file.h"
#include "src/base/settings/settings.h"
#include "src/host/files/file_saver.h"
#include "src/host/files/late_steps.h"
#include "src/host/files/probe.h"
#include "src/host/files/records.h"
#include "src/host/files/restorer.h"
#include "src/sys/mapped_vector.h"

namespace hkc::host::files {

struct Saving {
  std::span<const Probe> all;
  Sockets sockets;
  // Null when the app is running, and only refusals are wanted: then nothing may be disturbed even briefly.
  struct Output {
    sys::MappedVector<char>& blobs;
    LateSteps& late;
    FileSaver& files;
  }* output = nullptr;
};

struct Restoring {
  DecodedRecords image;
  RestoreOptions options;
  // From here on, what open() has made so far.
  Fd directory;
  std::vector<Fd> unlinked;                    // By index of Records::files.
  std::map<uint64_t, std::array<Fd, 2>> ends;  // Of pipes and socket pairs, by their lowest descriptor.
  std::map<int, Fd> exceptions;  // Numbers that get something other than the rest of their description.

  std::string path(std::string_view saved) const { return map_path(options.maps, saved); }
  // A path by which to open one of Records::files.
  std::string path_of_file(uint32_t index) const;
};

struct Kind {
  KindId id;

  // These two run while threads are stopped: no exceptions, and no libc function that locks or allocates.
  bool (*matches)(const Probe&, const Saving&);
  Result<std::string> (*save)(const Probe&, Saving&);

  // These run in hkc-restart, and fail(). `check` changes nothing. `finish` runs once every descriptor has
  // its number. Only `open` is required.
  void (*check)(const Description&, const Restoring&) = nullptr;
  Fd (*open)(const Description&, Restoring&) = nullptr;
  void (*finish)(const Description&, const Restoring&) = nullptr;
};

extern const Kind kStdio, kRegular, kPath, kKernelFile, kDevice, kPipe, kEventfd, kTimerfd, kSignalfd, kEpoll,
    kSocketPair, kSocket, kOutlet;

// Null if hkc can't save it.
const Kind* kind_of(const Probe& probe, const Saving& saving);
const Kind& kind_with(KindId id);

// Opens `path` as `description` had it open, without creating or cutting it.
Fd reopen(const std::string& path, const Description& description);
// Gives `fd` the flags of `description` that F_SETFL can.
Fd with_flags(Fd fd, const Description& description);
// Fails, with advice, unless `path` exists.
struct stat require_path(const std::string& path, std::string_view role);
// Whether hkc-restart was itself given descriptor `fd`, and if so what it is.
bool given_to_restart(int fd, struct stat& status);

}  // namespace hkc::host::files
