// This process's part in its job: what `hkc run --resume` must learn from it, and the automatic interval.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <chrono>
#include <string>

#include "src/checkpoint/publish/announcement.h"
#include "src/checkpoint/run.h"
#include "src/host/stopped/descriptors/own_fd.h"
#include "src/image/manifest.h"
#include "src/jobs/interval.h"
#include "src/jobs/journal.h"

namespace hkc::checkpoint {

// At most one in a process, never destroyed.
class JobPart {
 public:
  // `first`: this is the process that the user started.
  JobPart(Run& run, bool first);

  // Once this process has the mark of a job's root.
  void note_root() const;
  // For a process whose root has ended. False if the job has not finished: `hkc run --resume` is then to go
  // on from the root's checkpoint, not from one of this process alone.
  bool may_outlive_root() const;
  // Once the job runs again after the snapshot.
  void captured(const image::Manifest& manifest) const;

  // What the journal must be told if this image is saved.
  std::optional<JournalNote> note_for(const image::Manifest& manifest) const;
  void saved(const image::Manifest& manifest, const image::Timing& timing);
  void measured(const image::Timing& timing);
  void restarted(const image::Manifest& identity);

  // Until the next checkpoint, or 0 for never.
  std::chrono::milliseconds interval() const;

 private:
  void join();
  void remember(const image::Manifest& manifest);
  void exiting(int status);

  Run& run_;
  bool first_;
  // By a name of the user's, or by --resume. The images of any other program may be all that it was run for.
  const bool is_declared_job_;
  pid_t pid_ = 0;
  std::chrono::steady_clock::time_point since_;
  host::files::OwnFd lock_;
  jobs::AutoInterval auto_interval_;
  jobs::Finish finish_;
  std::atomic<bool> has_image_{false};
  bool told_journal_ = false;
};

}  // namespace hkc::checkpoint
