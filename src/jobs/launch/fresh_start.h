// Makes a start from the beginning undoable, for a job that crashes before its first checkpoint.
//
// The program records its changes to files in a history (src/history) that the job's journal names. The next
// fresh start undoes them, and goes on in the same history. That ends with the first image or buffer
// snapshot, or after ten minutes: a program that runs so long may have saved itself, and must find its files
// again.
#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "src/base/settings/settings.h"
#include "src/host/restart/restoring.h"
#include "src/jobs/journal.h"
#include "src/jobs/name.h"

namespace hkc::jobs {

class FreshStart {
 public:
  using Clock = std::chrono::steady_clock;

  FreshStart(const Settings& settings, Task task, const Journal& journal)
      : settings_(settings), task_(std::move(task)), journal_(journal) {}

  // Whether one of the first so many ranks has yet to undo its last start.
  bool awaits_ranks(uint32_t count) const;
  // Undoes the last start, and has the next one recorded. An error names the file that can't be put back.
  Status prepare(const host::files::RestoreOptions& options);
  // For a restart from an image.
  void cancel();

  // When to call expire(), if the program is still running then.
  std::optional<Clock::time_point> deadline() const { return deadline_; }
  void expire();
  // The program has ended. Its history goes if neither an image nor the next start needs it.
  void end(bool finished);

 private:
  void reset();
  void stop_undoing() const;
  bool is_ours(const UndoableStart& last) const;
  bool keeps_snapshots() const;
  void undo(const UndoableStart& last, host::files::RestoreOptions options) const;
  void discard(const std::string& name) const;

  const Settings& settings_;
  const Task task_;
  const Journal& journal_;
  std::string history_;  // Its name in HKC_DIR. Empty unless the running program was started with it.
  std::optional<Clock::time_point> deadline_;
};

}  // namespace hkc::jobs
