// A kind of descriptor: how to know one, and how to save it. Each kind has a file here, a record in
// src/host/records/kinds.h, and a file of the same name in src/host/restart/kinds, which makes it again.
#pragma once

#include <span>
#include <string>

#include "src/base/settings/settings.h"
#include "src/host/records/files.h"
#include "src/host/stopped/descriptors/by_inode.h"
#include "src/host/stopped/descriptors/late_steps.h"
#include "src/host/stopped/descriptors/probe.h"
#include "src/host/stopped/files/file_saver.h"
#include "src/host/stopped/sockets/diagnostics.h"
#include "src/host/stopped/sockets/socket_table.h"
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
  // The inodes of the pipes and sockets of helpers that are left out. What leads there comes back closed.
  std::span<const ino_t> left_out = {};

  bool is_left_out(ino_t inode) const { return std::ranges::count(left_out, inode) != 0; }

  // For finding the other end of a pipe or a connection.
  ByInode by_inode{all};
  SocketTable socket_table{all};
  mutable UnixDiagnoses unix_diagnoses{};  // A cache.
};

struct Kind {
  KindId id;
  bool (*matches)(const Probe&, const Saving&);
  // Returns the kind's record, encoded.
  Result<std::string> (*save)(const Probe&, Saving&);
};

extern const Kind kStdio, kRegular, kPath, kKernelFile, kDevice, kPipe, kEventfd, kTimerfd, kSignalfd, kEpoll,
    kSocketPair, kSocket, kOutlet, kTcp, kInotify, kPidfd, kLeftover;

// For a descriptor with an anonymous inode: whether its link in /proc is that of a kind that can be saved.
bool is_saved_by_link(std::string_view link);

// For a memfd that forbids new writable mappings, which a restart must make first.
void note_late_seals(const Probe& probe, LateSteps& late);

// Saves a descriptor by the first kind that matches it.
Result<Description> describe(const Probe& probe, Saving& saving);

}  // namespace hkc::host::files
