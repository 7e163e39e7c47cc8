// hkc-restart's side of the app's files: it brings back what a files::Snapshot saved.
//
// Restorer first examines the files and decides what to repair (named_files.h), which changes nothing. Then
// it makes each descriptor again by its kind (opener.h), at a number out of the app's way. Output files are
// cut back last, so that a failure before that leaves them as they were.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "src/base/error.h"
#include "src/host/restart/restoring.h"

namespace hkc::host::files {

// The steps come in the order declared.
class Restorer {
 public:
  // `records` must outlive the Restorer.
  static Result<Restorer> read(std::string_view records, RestoreOptions options);
  Restorer(Restorer&&) noexcept;
  ~Restorer();

  // Whether the restart could go ahead. Changes nothing.
  Status check() const;

  // In the process that stays in the foreground: check(), then counts the run as alive for as long as this
  // object lives, so that of two restarts at once only one gets the output files.
  Status claim();

  // The rest runs in the process that becomes the app, with one thread, in its final namespaces.
  // Makes every object, at numbers out of the app's way, and last of all cuts output files back.
  Status open();

  // A descriptor from which to map a SharedMapping again, contents in place. It is above the app's numbers,
  // survives place() and exec, and is the caller's to close.
  Result<int> mapped_file(uint64_t device, uint64_t inode, bool writable);

  // The lowest number above all of the app's descriptors.
  int first_free() const;

  // Puts each descriptor at its number, enters the working directory, sets the umask and closes all else but
  // `keep`. Any of those that is in the way is moved, and updated. Afterwards none of the app's descriptors
  // is close-on-exec, and 2 may not be stderr: keep a copy. May raise the soft RLIMIT_NOFILE.
  Status place(std::span<int* const> keep);

 private:
  struct State;
  explicit Restorer(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

}  // namespace hkc::host::files
