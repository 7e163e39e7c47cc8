// Saves this process into an image, with src/host for the snapshot and src/store for the image's place.
#pragma once

#include <optional>

#include "src/checkpoint/job.h"
#include "src/checkpoint/participant.h"
#include "src/checkpoint/publish/announcement.h"
#include "src/checkpoint/run.h"
#include "src/checkpoint/stopped/steps.h"

namespace hkc::checkpoint {

// What the dumper leaves to the checkpoint thread. It waits only while the program runs.
class DumpObserver : public group::Waiter {
 public:
  virtual Audience audience() const = 0;
  // `summary` is the text of the checkpoint's line.
  virtual void saved(const std::string& image, const std::string& summary) = 0;
  virtual void measured(const Draft& draft, const image::Totals& totals) = 0;
  // Whether the image that is being written is to be dropped, so that a more urgent one can begin.
  virtual bool is_in_the_way(const Draft& draft) const = 0;
  // The program's threads run already, but no participant is attached yet.
  virtual void restarted(const host::Restarted& restart) = 0;

 protected:
  ~DumpObserver() = default;
};

class ProcessDumper final : public Dumper {
 public:
  ProcessDumper(Run& run, JobPart& job, DumpObserver& observer);

  std::vector<Error> blockers() const override;
  uint64_t likely_bytes() const override { return host::likely_image_bytes(); }
  void propose(Draft& draft) override { run_.propose(draft); }
  void open(Draft& draft) override;
  void capture(Draft& draft) override;
  group::Figures commit(Draft& draft) override;
  void publish(Draft& draft, const group::Figures& figures) override;

 private:
  Announcement announcement(const Draft& draft, const std::string& image) const;
  PreparedExit prepare_exit(const Draft& draft) const;
  void finish_writing(Draft& draft);

  Run& run_;
  JobPart& job_;
  DumpObserver& observer_;

  // Of the checkpoint in progress.
  host::Taken taken_;
  bool tried_to_commit_ = false;  // Before an exit that did not happen.
};

}  // namespace hkc::checkpoint
