// An image, opened and found fit for this machine. Making one changes nothing.
#pragma once

#include <memory>

#include "restore/image/saved_process.h"
#include "restore/image/saved_tree.h"
#include "src/host/restart/restorer.h"
#include "src/placement/reservation.h"

namespace hkc::restore {

struct CheckedImage {
  // fail()s with the reason why the image can't be restarted here. Its memory has yet to be verified.
  CheckedImage(image::Reader opened, host::files::RestoreOptions options);

  // For --env. fail()s if the image is too old for that.
  void set_environment(const std::vector<std::string>& entries);

  // These examine the files, as Restorer's do, and fail() if they are not fit. Call one of them.
  std::vector<std::string> check();
  void claim();

  // The highest id that the job has used.
  pid_t last_pid() const { return tree ? tree->record.last_pid : saved.record.highest_tid; }
  // For HandOver::values.
  std::string hand_over_values() const;

  image::Reader reader;
  SavedProcess saved;  // Of the root, if there are several processes.
  std::optional<SavedTree> tree;
  std::string path;  // Absolute.
  std::vector<host::files::PathMap> maps;
  std::vector<host::files::PathMap> large_file_maps;
  std::vector<std::string> environment;
  std::string file_records;
  std::optional<host::files::Restorer> files;
  placement::Reservation gpus;
  Fd proxy;  // For a rank of an MPI job. It keeps its number in the app.
  // For a job script and the tasks of its steps; see restore/steps.h.
  Fd hub;
  std::string steps_entry;

 private:
  std::span<const SavedProcess> processes() const;
  void find_large_files();
};

}  // namespace hkc::restore
