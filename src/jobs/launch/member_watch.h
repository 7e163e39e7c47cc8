// Decides whether the death of one of a job's processes is a failure of the job, and from where it goes on
// then.
//
// A checkpoint that was taken after such a death lacks the process, and is spoiled. But the death may also be
// a part of the job, as in a test suite. So a job that does not fail by itself is taken back only if that can
// be done, and only once to each checkpoint.
#pragma once

#include <optional>
#include <set>
#include <vector>

#include "src/base/settings/settings.h"
#include "src/jobs/death_log.h"
#include "src/jobs/launch/fresh_start.h"
#include "src/jobs/launch/resume_point.h"

namespace hkc::jobs {

class MemberWatch {
 public:
  MemberWatch(const Settings& settings, const Journal& journal, const FreshStart& fresh_start)
      : settings_(settings), journal_(journal), fresh_start_(fresh_start), log_(settings.dir, settings.job) {}

  // Before each start. `from` is the number of the checkpoint that it goes on from, or 0.
  void begin(uint64_t from);
  // While the job runs: whether to end it now, since a process was killed from outside. The others may wait
  // for that one for ever, or until no checkpoint from before is left.
  bool calls_for_restart();
  // As soon as the root has ended. Returns whether any process has died.
  bool end();
  // Once the job's last image is written. Returns the death that has made it fail, and has the journal pass
  // over the checkpoints after it.
  std::optional<Death> judge(int status);

 private:
  struct Setback {
    Death death;
    std::optional<store::Checkpoint> to;  // Nothing if the job has no checkpoint at all.
    std::vector<uint64_t> spoiled;
  };

  std::optional<Setback> find_setback(const std::vector<Death>& deaths) const;
  bool is_worth_a_try(const Setback& setback);

  const Settings& settings_;
  const Journal& journal_;
  const FreshStart& fresh_start_;
  const DeathLog log_;
  std::set<uint64_t> tried_from_;  // A fresh start is 0.

  // Of the last start.
  uint64_t from_ = 0;
  std::set<std::string> finished_before_;
  std::vector<Death> deaths_;
  bool has_called_for_restart_ = false;
};

}  // namespace hkc::jobs
