// What all of the code that brings files back works with. Everything here fails by fail().
#pragma once

#include <sys/stat.h>

#include <array>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "src/base/file.h"
#include "src/host/records/files.h"
#include "src/host/restart/liveness.h"
#include "src/host/restart/path_map.h"

namespace hkc::history {
class Plan;
}

namespace hkc::host::files {

// --files=check|keep|cut: what to do when a file has changed, or the run is still alive.
enum class FilePolicy {
  check,  // Refuse.
  keep,   // Use every file as it is, and cut none back.
  cut,    // Use every file as it is, and cut output files back all the same.
};

Result<FilePolicy> parse_file_policy(std::string_view text);
std::string_view name_of(FilePolicy policy);

struct RestoreOptions {
  std::vector<PathMap> maps;
  FilePolicy policy = FilePolicy::check;
  std::string image_path;  // Cut tails are kept beside it.
};

struct Restoring {
  DecodedRecords image;
  RestoreOptions options;
  // While the files are examined.
  history::Plan* plan = nullptr;  // The undo that is still to come.
  Writers writers;
  mutable std::map<const File*, bool> start_matches;  // So that a second look reads nothing again.
  // From here on, what open() has made so far.
  Fd directory;
  std::vector<Fd> unlinked;                    // By index of Records::files.
  std::map<uint64_t, std::array<Fd, 2>> ends;  // Of pipes and connections, by their lowest descriptor.
  std::map<int, Fd> exceptions;  // Numbers that get something other than the rest of their description.
  std::map<std::pair<std::string, uint64_t>, Fd> removed_folders;  // By their last path and inode.
  std::set<uint32_t> given_memfds;  // Those of `unlinked` whose own description the app gets.

  std::string path(std::string_view saved) const { return map_path(options.maps, saved); }

  // These take a mapped path, and answer for the files as they will be after the undo.
  std::optional<struct stat> look(const std::string& path) const;
  // Fails, with advice, unless `path` will exist.
  struct stat require(const std::string& path, std::string_view role) const;
  // Where it lies until the undo. Empty if that has yet to make it.
  std::string present_path(const std::string& path) const;

  // A path by which to open one of Records::files.
  std::string path_of_file(uint32_t index) const;
};

// A restart examines the files more than once.
void warn_once(const std::string& text);
// Refuses the restart. Under an override, it only warns.
void object_to_restart(const RestoreOptions& options, const Error& objection);

// Opens `path` as `description` had it open, without creating or cutting it.
Fd reopen(const std::string& path, const Description& description);
// Gives `fd` the flags of `description` that F_SETFL can.
Fd with_flags(Fd fd, const Description& description);
// Fails, with advice, unless `path` exists.
struct stat require_path(const std::string& path, std::string_view role);
// Whether hkc-restart was itself given descriptor `fd`, and if so what it is.
bool given_to_restart(int fd, struct stat& status);

// These fail() with "can't `doing`: strerror".
long must(long result, std::string_view doing);
Fd must_open(int fd, std::string_view doing);
Fd duplicate(int fd);

}  // namespace hkc::host::files
