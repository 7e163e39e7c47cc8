// hkc-restart's side of the app's files: it brings back what a files::Snapshot saved.
//
// Restorer first plans how to undo what the job has done since (rewind.h), and checks the outcome against the
// image's table of files (named_files.h). That changes nothing. Once the image is loaded it carries the plan
// out, in steps that can be rolled back. Then it makes each descriptor again by its kind (opener.h), at a
// number out of the app's way. Where there is no history, output files are cut back last (tails.h), so that a
// failure before that leaves them as they were.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "src/base/error.h"
#include "src/base/file.h"
#include "src/host/restart/restoring.h"

namespace hkc::host::files {

// The steps come in the order declared.
class Restorer {
 public:
  // `records` must outlive the Restorer.
  static Result<Restorer> read(std::string_view records, RestoreOptions options);
  Restorer(Restorer&&) noexcept;
  ~Restorer();

  // Those of the options, and one for a temporary folder that has a new name.
  const std::vector<PathMap>& maps() const;

  // Those that the job's terminal had, if they were its to set.
  const std::optional<TerminalModes>& terminal_modes() const;

  // The MPI windows that this rank shares with others, and how many bytes of each its image holds. Each must
  // be given its new file. The rank that `fills` it does so in open().
  std::map<std::string, uint64_t> shared_windows() const;
  void give_shared_window(const std::string& name, Fd file, bool fills);
  // In the process that stays in the foreground, so that their memory goes when the program frees them.
  void close_shared_windows();

  // Whether the restart could go ahead, and if so one line for each change that it would make to files.
  // Changes nothing.
  Result<std::vector<std::string>> check() const;

  // In the process that stays in the foreground: check(), then counts the run as alive for as long as this
  // object lives, so that of two restarts at once only one gets the output files.
  Status claim();

  // After either of those: where the file that the image calls `saved` lies until the undo.
  Result<std::string> present_path(std::string_view saved) const;
  // After claim(): the history that the app goes on with, or "".
  std::string history_folder() const;

  // Takes the files back to the checkpoint. `own` are the processes that have loaded the image. If it fails,
  // the files are as it found them.
  Status undo(std::vector<pid_t> own);
  // If the restart fails after that. Under MPI any rank may do it, whichever one undid.
  void roll_back() const;

  // The rest runs in the process that becomes the app, with one thread, in its final namespaces.
  // Makes every object, at numbers out of the app's way.
  Status open();

  // A descriptor from which to map a SharedMapping again, contents in place. It is above the app's numbers,
  // survives place() and exec, and is the caller's to close.
  Result<int> mapped_file(uint64_t device, uint64_t inode, bool writable);

  // Makes the System V objects, once this process has the new job's mark.
  Status make_ipc();
  // Where this process, and any that it forks, has attached the segment that had that id at the checkpoint.
  std::span<char> segment(uint64_t id) const;

  // The lowest number above all of the app's descriptors.
  int first_free() const;

  // Puts each descriptor at its number, enters the working directory, sets the umask and closes all else but
  // `keep`. Any of those that is in the way is moved, and updated. Afterwards none of the app's descriptors
  // is close-on-exec, and 2 may not be stderr: keep a copy. May raise the soft RLIMIT_NOFILE.
  Status place(std::span<int* const> keep);

  // For a job of several processes: which of hkc-restart's standard streams the job gets.
  std::vector<int> given_streams() const;
  // In each member, once it has its own numbers; see Member::own_descriptions.
  Status finish_own(std::string_view descriptions) const;

 private:
  struct State;
  explicit Restorer(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

}  // namespace hkc::host::files
