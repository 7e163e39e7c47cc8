// A job's journal: the file .JOB.journal in HKC_DIR, to which the job's processes append lines. It tells a
// later run what the images can't, and its lock shows that the job is alive.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "src/base/error.h"
#include "src/base/file.h"
#include "src/jobs/place.h"

namespace hkc::jobs {

// A run that has a checkpoint.
struct SavedRun {
  std::string run;
  std::string stem;           // Of its images' names.
  bool under_script = false;  // Then the status that `hkc run` sees is not the program's.
};

// A start from the beginning, whose changes to files can be undone.
struct UndoableStart {
  std::string folder;  // The name of its file history in HKC_DIR.
  std::string launch;  // Task::launch.
  Place place;
};

// The mark of a job's processes (src/sys/job_mark.h), with the boot of the machine in which it holds.
struct NotedMark {
  std::string boot;
  uint64_t value = 0;

  static NotedMark own();
  bool operator==(const NotedMark&) const = default;
};

struct History {
  // The last start by `hkc run --resume`, if its end was never noted.
  std::optional<uint64_t> running_since_ms;
  bool supervised = false;
  // Since the last start.
  std::string gpu_fault;
  unsigned snapshots = 0;
  std::vector<NotedMark> marks;  // Empty once that start has ended cleanly.

  // When a program below the job's first process last saved a buffer snapshot.
  uint64_t snapshot_under_script_ms = 0;
  double seconds_since_failure = 0;  // Of running, in the starts that have ended.
  std::set<std::string> finished_runs;
  std::set<std::string> dropped_runs;               // Given up by --fresh.
  std::set<std::string> superseded_runs;            // Older than one whose images have been cleared.
  std::set<std::string> revived_runs;               // Restarted by hand after their end, and saved again.
  std::map<uint32_t, std::string> started_over_in;  // By rank, the allocation of the last --fresh.
  // By rank and Finish::command, the allocation in which that command last finished.
  std::map<std::pair<uint32_t, std::string>, std::string> command_finished_in;
  std::string finished_in;  // The allocation in which the last start finished, if it did.
  std::map<uint32_t, std::string> task_finished_in;      // By rank, whatever became of the other tasks.
  std::map<std::string, SavedRun> last_saved;            // By the job name in its images.
  std::set<std::pair<std::string, uint64_t>> abandoned;  // A run and a sequence number.
  std::vector<Place> places;                             // Where the job has run.
  // By rank. A start is no longer undoable once it has saved an image or a snapshot.
  std::map<uint32_t, UndoableStart> undoable_starts;

  // Whether --resume would start afresh rather than go on with this run.
  bool is_over(const std::string& run) const {
    return finished_runs.contains(run) || dropped_runs.contains(run) || superseded_runs.contains(run);
  }
  bool finished_before_a_requeue(uint32_t rank, const std::string& command) const;
};

struct Finish {
  std::string run;  // Empty if the job took no checkpoint.
  uint32_t rank = 0;
  uint32_t ranks = 1;      // The run has finished once all of these have.
  std::string allocation;  // One word, or empty.
  std::string command;     // Invocation::digest(). The first release left it empty.
};

// A start that was `lost` ended with no process left to see how.
enum class End { cleanly, failed, lost };

class Journal {
 public:
  Journal(const std::string& folder, const std::string& job);

  // The job whose journal has this file name, if it is one.
  static std::optional<std::string> job_of(std::string_view name);

  bool exists() const;
  bool is_own() const;  // It exists, and is this user's.
  // Whether an `hkc run --resume` is waiting for the job to end.
  bool is_watched() const;
  // Empty if there is no journal.
  Result<History> read() const;

  // Makes the journal, and holds its lock for as long as the result is open. Fails if the job is alive.
  Result<Fd> claim() const;
  // Holds the lock together with the job's other processes. Empty if there is no journal.
  Fd share() const;

  // Whether any process but the one that has `claim` holds the lock.
  static bool is_shared(const Fd& claim);

  // These five make the journal if need be. The others do nothing without one.
  Status note_start(bool supervised) const;
  Status note_finish(const Finish& finish) const;
  // `run` is the one that is given up, if there is any.
  Status note_starting_over(uint32_t rank, const std::string& run, const std::string& allocation) const;
  Status note_place(const Place& place) const;
  // With no `start`, this rank's last one is no longer undoable.
  Status note_undoable(uint32_t rank, const std::optional<UndoableStart>& start) const;
  Status note_end(double seconds, End end) const;
  Status note_gpu_fault(const std::string& what) const;
  Status note_saved(const std::string& job, const SavedRun& saved) const;
  Status note_snapshot(bool under_script) const;
  Status note_mark(const NotedMark& mark) const;
  Status note_superseded(const std::string& run) const;
  Status note_discard() const;
  Status note_abandoned(const std::string& run, uint64_t sequence) const;

 private:
  std::string job_;
  std::string path_;
};

uint64_t unix_time_ms();

// Appends `line` and a newline, so that lines from several machines don't overwrite each other. `flags` are
// added to those for open().
Status append_line(const std::string& path, const std::string& line, int flags);

}  // namespace hkc::jobs
