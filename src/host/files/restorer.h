// Bringing back what a Snapshot saved. Ordinary code, for hkc-restart.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "src/base/error.h"

namespace hkc::host::files {

// --map OLD=NEW: the file or folder OLD is now at NEW.
struct PathMap {
  std::string from;
  std::string to;
};

Result<PathMap> parse_path_map(std::string_view text);
// By the longest OLD that matches whole components.
std::string map_path(std::span<const PathMap> maps, std::string_view path);

// --files=check|keep|cut: what to do when a file has changed, or the run is still alive.
enum class FilePolicy {
  check,  // Refuse.
  keep,   // Use every file as it is, and cut none back.
  cut,    // Use every file as it is, and cut output files back all the same.
};

struct RestoreOptions {
  std::vector<PathMap> maps;
  FilePolicy policy = FilePolicy::check;
  std::string image_path;  // Cut tails are kept beside it.
};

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
