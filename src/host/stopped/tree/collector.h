// The process that takes the checkpoint of a job with several processes, and writes its one image. It is a
// clone of the root, made while the root's threads are stopped, so it has the root's writer and descriptors.
// docs/internals/process-trees.md has the whole story, and messages.h the steps.
#pragma once

#include <deque>
#include <string_view>
#include <vector>

#include "src/host/stopped/file_snapshot.h"
#include "src/host/stopped/memory/memory.h"
#include "src/host/stopped/tree/messages.h"
#include "src/host/stopped/tree/roll_call.h"
#include "src/host/stopped/tree/table.h"
#include "src/host/stopped/tree/twins.h"
#include "src/image/stopped/raw_writer.h"

namespace hkc::host::tree {

struct CollectorOptions {
  pid_t root = 0;
  std::string_view expendable;
  uint64_t free_memory = 0;  // Unless it is enough for a holder of each member, the job stands still instead.
  int kept_fd = -1;          // Stays open for as long as the collector lives.
};

// It must live in a ScratchHeap::Scope.
class Collector {
 public:
  Collector(image::RawWriter& writer, files::Snapshot& files, const CollectorOptions& options);

  // Returns whether the image has been committed.
  bool run(Fd roots_socket);

 private:
  // One for each member that lives.
  struct Part {
    size_t index = 0;
    Link* link = nullptr;
    Message report;
    std::span<const SharedRange> shared;
    std::string_view shared_names;
    Fd memory;
    Link holder;
    Message pages;
    HeldMemory held;
  };

  bool stop_and_note(Fd roots_socket);
  void describe_members();
  bool take_report(Part& part);
  bool add_shared_memory();
  bool assign(Part& part);
  bool take_notes(Part& part);
  void let_go_of_descriptors(int kept);
  bool write_image();
  bool add_memory(Part& part, Part* parent);
  void end_job();

  image::RawWriter& writer_;
  files::Snapshot& files_;
  const CollectorOptions options_;
  Refusal refusal_;

  std::vector<Attendee> attendees_;
  Tree tree_;  // Its members have the same indices.
  std::deque<Part> parts_;
  DescriptorTable table_;
  TwinFinder twins_;
  std::vector<SharedObject> shared_by_several_;
  uint64_t background_cost_ = 0;
  Orders orders_;
  Noted roots_notes_;
};

}  // namespace hkc::host::tree
