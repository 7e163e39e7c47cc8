// Decides which of the walk's changes may be made. It takes out of the Tree whatever would touch the bytes of
// another process, and finds the reasons for which the files can't go back.
#pragma once

#include <functional>
#include <optional>

#include "src/base/error.h"
#include "src/history/recorder/lookup/places.h"
#include "src/history/undo/walk.h"

namespace hkc::history {

// What the logs can't tell about a file.
class Circumstances {
 public:
  virtual ~Circumstances() = default;

  // "process 12 (name)", if a live process has the file open or mapped for writing.
  virtual std::optional<std::string> find_writer(const struct stat& file) const = 0;
  // Whether the path lies in a history, or in what one has set aside.
  virtual bool is_in_history(const std::string& path) const = 0;
  // Whether the caller will compare the file with what it held, so that it needs no checks here.
  virtual bool is_verified(const std::string& path) const = 0;
  // Whether the file may have been lost with its machine, or comes back in another way.
  virtual bool may_be_missing(const std::string& path) const = 0;
  // Whether the file may be a copy of the job's, with a new modification time.
  virtual bool may_be_a_copy(const std::string& path, int64_t last_write_ns) const = 0;

  // A stream is the launcher's standard output or error. It never causes a refusal.
  enum class Stream { no, to_leave, to_cut };
  virtual Stream as_stream(const std::string& path, const Inode& file, bool is_marked) const = 0;
};

// A file that stays as it is because others append to it, or a folder because they have put something in it.
struct Shared {
  std::string path;
  bool is_folder = false;
  std::vector<OwnRun> own;  // The bytes that are the job's, or may be.
};

struct Obstacle {
  std::string path;  // Empty if it concerns all files.
  Error error;
};

struct Verdict {
  std::vector<Obstacle> obstacles;
  std::vector<Shared> shared;
  std::vector<std::string> warnings;
  bool is_exact = true;  // False if a file is rejoined (rejoin.h).
};

// Afterwards the tree can be carried out even if there are obstacles. The files concerned then go back as far
// as they can.
Verdict review(Tree& tree, const Walked& walked, const Circumstances& circumstances);

// Adds an obstacle for each repository whose refs the job has changed and whose work tree goes back, and a
// warning for each other one. review() calls it when `tree` is settled.
void review_repositories(Tree& tree, const Walked& walked, const Places& places,
                         const Circumstances& circumstances, Verdict& verdict);

}  // namespace hkc::history
