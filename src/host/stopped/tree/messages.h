// What the collector (C) and a member (M) tell each other. The root is a member like the others.
//
//   greeting    M  Its threads are stopped. Its children's pids.
//   survey      C  Its stop signal, or 0. All are stopped, so it may note its signals and its memory.
//   report      C  Asks one member at a time. The pids of its children that have ended.
//               M  A Report, the statuses of those children, its descriptors' numbers, its SharedRanges,
//               their
//                  names, and the paths that it has written. Then come the descriptors: its directory, its
//                  memory, and the app's.
//   assignment  C  Orders, the history's folder, a Role for each descriptor, and the SharedObjects that other
//                  members map too. The root gets this first, and begins the epoch.
//   noted       M  A Noted, and Member::own_descriptions. Then one descriptor: the link to its holder.
//   meet        C  To the root alone, which meets its group, and says the same.
//   go          C  The member may run, unless it is its own holder.
//
// A holder (H) keeps a member's memory as it was, for the collector to read:
//
//   pages       H  Its stack's PageRange, its PagePieces, and its process section. Then one descriptor: its
//   memory. flushed     C  All has been read. H says the same if no mapped file has changed meanwhile.
//
// Before an exit each member is its own holder, and waits on:
//
//   committed   C  To the root. The image is safe.
//   exit           From the root to C, and from C to the others.
#pragma once

#include <cstdint>

#include "src/host/records/files.h"

namespace hkc::host::tree {

struct Report {
  uint32_t umask = 0;
  int32_t highest_tid = 0;
  uint64_t background_cost = 0;
};

// Before the app's descriptors, in a report.
enum ExtraDescriptor : size_t { kDirectory, kMemory, kExtraDescriptors };

struct SharedObject {
  uint64_t device = 0;
  uint64_t inode = 0;

  auto operator<=>(const SharedObject&) const = default;
};

// A shared mapping.
struct SharedRange {
  SharedObject object;
  uint64_t start = 0;
  uint64_t size = 0;
  uint64_t offset = 0;
  uint32_t name_size = 0;
  bool writable = false;
  bool anonymous = false;
};

struct Orders {
  uint64_t epoch_id = 0;
  bool exits = false;
  bool foreground = false;
};

// What one of a member's descriptors has turned out to be.
struct Role {
  uint32_t description = 0;  // Its index in the table.
  files::KindId kind = files::KindId::stdio;
  bool is_first_holder = false;  // No member before this one has the description.
  bool has_other_holders = false;
};

struct Noted {
  int history_error = 0;
  uint64_t epoch = 0;
};

}  // namespace hkc::host::tree
