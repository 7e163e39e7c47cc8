// The phase `publish`: all that follows once a checkpoint is committed.
//
// It lists folders, allocates and may throw, so it must never run while the program's threads are stopped.
// Usually the checkpoint thread calls publish(). Before an exit the threads never run again, so the library
// encodes the Announcement beforehand, and hkc-publish calls publish() in a process of its own.
#pragma once

#include <optional>
#include <string>

#include "src/group/vote.h"
#include "src/store/publication.h"

namespace hkc::checkpoint {

// What a job's journal must learn of a run's first image.
struct JournalNote {
  std::string journal;  // The job whose journal it is.
  std::string job;      // The job name in the image.
  std::string run;
  bool under_script = false;
  std::string program_to_warn_of;  // If --resume would go on with this program, but without its script.

  void fields(auto& io) { io(journal, job, run, under_script, program_to_warn_of); }
};

struct Announcement {
  store::Publication publication;
  std::optional<uint32_t> set_size;  // If the image is one of a set, which its group looks after.
  bool is_delta = false;
  bool speaks = false;  // This process prints the line for its group.
  std::optional<JournalNote> note;
  std::string fault;  // HKC_FAULT.

  void fields(auto& io) { io(publication, set_size, is_delta, speaks, note, fault); }
};

// Has the store publish a single image, prints the checkpoint's line, and writes to the journal.
void publish(const Announcement& announcement, const group::Figures& figures);

// For example, "/scratch/app-7-000001.hkc (1.5 MiB, stall 3.2 ms)".
std::string describe_checkpoint(const Announcement& announcement, const group::Figures& figures);

}  // namespace hkc::checkpoint
