// Keeps the driver's addresses free for it while it has given up the GPU.
//
// cuCheckpointProcessCheckpoint unmaps ranges that cuCheckpointProcessRestore maps again, over whatever lies
// there by then. The app's threads run in between, and the kernel likes to hand out what has just been freed.
// So while a Holes lives, the driver's munmap puts a *cover* in the range's place: a PROT_NONE mapping of a
// memfd, which /proc tells from all other mappings. An image keeps covers as reserved addresses.
//
// To the driver a cover is free space: its mmap gets a covered address with MAP_FIXED, MAP_FIXED_NOREPLACE or
// a mere hint alike. To everybody else the address is taken. What the driver has not mapped again is unmapped
// at the end.
#pragma once

#include <chrono>

#include "src/base/error.h"
#include "src/host/suspension/imports.h"
#include "src/host/suspension/range_set.h"
#include "src/sys/mapped_vector.h"

namespace hkc::host {

// One at a time.
class Holes {
 public:
  // `inside` is any address in the driver's library. fail()s on an error.
  explicit Holes(const void* inside);
  Holes(const Holes&) = delete;
  Holes& operator=(const Holes&) = delete;
  ~Holes();

  // After the driver's checkpoint: covers the mappings of /dev/nvidia* that went without a call of libc. If
  // something else got there first, this waits for it to go. After an error the driver must not restore.
  Status cover_unseen(std::chrono::milliseconds patience);
  // Whether every address that was a mapping of /dev/nvidia* at the start is one now.
  bool devices_are_mapped();

  // In a restarted process, before the driver restores.
  static Status restarted();

 private:
  struct Layout;
  Layout read_layout();

  RedirectedImports redirected_;
  sys::MappedVector<char> maps_;  // Mapped from the start, or it might fall into a hole.
  RangeSet devices_;
};

}  // namespace hkc::host
