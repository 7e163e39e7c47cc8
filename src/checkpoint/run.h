// One run of a program, across its restarts and execs: its names, and what it remembers of its images.
#pragma once

#include <unistd.h>

#include <optional>
#include <string>

#include "src/checkpoint/bases.h"
#include "src/checkpoint/participant.h"
#include "src/host/stopped/descriptors/own_fd.h"

namespace hkc::checkpoint {

class Run {
 public:
  // `first`: this is the process that the user started, and its main has not begun.
  explicit Run(bool first);

  // From now on its images belong to sets, which have rank 0's run and names.
  void join(const std::string& run, const std::string& stem, uint32_t rank, uint32_t ranks);
  // Makes it share the file history of this name or path with the other ranks.
  void share_history(const std::string& name);

  // Gives the draft its destination, its manifest and its base. Makes the folder if need be, or fail()s.
  void propose(Draft& draft);
  // What the store must know of the next image.
  store::Publication publication(const std::string& image, bool exiting) const;
  // Notes a new image.
  void record(const image::Written& written);
  // Makes the next image a full one.
  void forget_base() { bases_.forget(); }
  // While this is on, new images replace no older ones.
  void keep_all_images(bool on) { keeps_all_ = on; }
  // Has retention keep the image of this name, in place of the one that this process was restarted from.
  void keep(const std::string& image) { origin_ = image; }
  // In a process that was restarted from the draft's image.
  void restarted(const Draft& draft);
  // Once that process has its new settings.
  void settle_in();
  // Takes back the mark that shows this process to be alive. Returns whether it was the run's last one.
  bool leave();

  // The run's newest image, if this process has had none since an exec.
  std::optional<image::Manifest> saved_before_exec() const;

  const image::Manifest& identity() const { return identity_; }
  const std::string& stem() const { return stem_; }
  // Where its next checkpoint begins an epoch of the file history.
  std::string history_folder() const;

 private:
  image::Leadership leadership() const;
  void complete_identity();
  void part_from_twin();
  void mark_present();

  image::Manifest identity_;
  std::string stem_;
  const bool was_given_group_ = getpgrp() == getpid();
  const bool was_given_session_ = getsid(0) == getpid();
  uint64_t sequence_ = 0;
  std::string history_;  // The folder that the ranks have agreed on, or that a restart has named.
  std::string origin_;   // The image that this process was restarted from.
  Bases bases_;
  bool keeps_all_ = false;
  bool follows_exec_ = false;
  // The run's highest number when this process was restarted, until its first checkpoint.
  std::optional<uint64_t> last_at_restart_;
  host::files::OwnFd presence_;
};

}  // namespace hkc::checkpoint
