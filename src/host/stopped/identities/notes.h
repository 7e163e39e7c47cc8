// What a checkpoint notes of the files whose identities the program is likely to remember, so that the
// restarted process can go on showing them (shown.h). Those are its open files, its working directory, and
// the folders above them, which a walk of a tree checks as it climbs back. The notes travel in the image with
// the code that reads them, so they have no format to keep.
#pragma once

#include <span>

#include "src/host/records/files.h"
#include "src/host/stopped/descriptors/probe.h"
#include "src/sys/mapped_vector.h"

namespace hkc::host::files {

class IdentityNotes {
 public:
  // Maps all of its memory now, before the process's mappings are listed. Unused pages cost nothing.
  IdentityNotes() { notes_.reserve(kRoom); }

  // While threads are stopped, under a ScratchHeap::Scope. The two lists are in the same order. What finds no
  // room is left out.
  void take(std::span<const Probe> probes, std::span<const Description> descriptions);

  // In the restarted process, once its descriptors and mappings are in place. False if memory ran out.
  bool show_old_identities() const noexcept;

 private:
  static constexpr size_t kRoom = 8 << 20;

  sys::MappedVector<char> notes_;
};

}  // namespace hkc::host::files
