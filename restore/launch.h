// hkc-restart's own process: it starts the app, stays in the foreground, and stands in for it.
#pragma once

#include "restore/channel.h"
#include "restore/image/checked_image.h"
#include "restore/terminal/terminal_modes.h"

namespace hkc::restore {

// Call first. Signals for the app wait until there is one; those that end a program still end this one.
void hold_signals();

class Launch {
 public:
  // Returns once the image is in memory and has verified; fail()s otherwise. Nothing has been touched.
  explicit Launch(CheckedImage& checked);

  // Takes the files back to the checkpoint.
  Status undo() { return files_.undo({child_, app_}); }
  // Lets the app run, passes signals on, and ends as the app does. If it fails to start, the files go back to
  // how they were found.
  [[noreturn]] void supervise();
  // Instead: ends the process that has loaded the image, and puts the files back.
  void abandon();

 private:
  Message start(CheckedImage& checked, bool in_namespaces);
  void start_job();
  int await_end();
  int reap_child();

  host::files::Restorer& files_;
  const size_t starters_;  // 0 for an image of one process.
  std::optional<Channel> channel_;
  std::optional<LentTerminal> terminal_;
  pid_t child_ = 0;  // The app, or the init above it.
  pid_t app_ = 0;
  bool has_taken_over_ = false;
  std::string why_no_namespaces_;
};

}  // namespace hkc::restore
