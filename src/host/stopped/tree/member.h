// One process's part in the checkpoint of its job, while its threads are stopped. messages.h has the steps.
#pragma once

#include "src/host/stopped/file_snapshot.h"
#include "src/host/stopped/memory/memory.h"
#include "src/host/stopped/tree/link.h"
#include "src/host/stopped/tree/messages.h"

namespace hkc::host::tree {

// The steps come in the order declared. Those that return false have told the Refusal why.
class MemberPart {
 public:
  // `own_descriptors` are hkc's, beyond the link and the OwnFds.
  MemberPart(Link& collector, bool is_root, std::span<const int> own_descriptors, files::Snapshot& files,
             MemorySnapshot& memory, Refusal& refusal);

  // Once the memory has been listed.
  bool report(const ProcessRecord& record);
  bool take_assignment();
  // Leaves a holder with the memory as it is, if it may.
  bool send_notes(const ProcessRecord& record);
  // Returns when the app may run. Without a holder, that is when the collector has read all memory.
  bool await_go(const ProcessRecord& record);

  bool job_exits() const { return orders_.exits; }

 private:
  void hold_memory(const ProcessRecord& record);

  Link& collector_;
  const bool is_root_;
  const std::span<const int> own_descriptors_;
  files::Snapshot& files_;
  MemorySnapshot& memory_;
  Refusal& refusal_;

  ScratchHeap heap_;
  sys::MappedVector<int> numbers_;
  sys::MappedVector<char> own_descriptions_;
  Orders orders_;
  Noted noted_;
  Link holding_;  // To the collector, from whoever holds the memory.
};

}  // namespace hkc::host::tree
