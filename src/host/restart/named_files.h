// The image's own table of files that have a name: whether a restart may use each, and what must be repaired.
//
// With a file history, the table is the check on what the undo will leave, and catches what no hook saw.
// Without one, it is all that there is, and output files are cut back by it. For hkc-restart; everything here
// fails by fail().
#pragma once

#include <functional>
#include <vector>

#include "src/host/restart/liveness.h"
#include "src/host/restart/restoring.h"

namespace hkc::host::files {

struct Repair {
  enum class Action { create, cut, rewrite, remove };

  Action action;
  File file;
};

Error still_alive(const std::string& path);

// Whether a file history covers a path.
using HistoryTest = std::function<bool(const std::string&)>;

// Changes nothing. `later` are the files that a format 1 run has first appended to after the image.
std::vector<Repair> plan_repairs(const Restoring& restoring, const std::vector<File>& later, Liveness run,
                                 const HistoryTest& has_history);

// Whether the file that is at `path` now begins with what `file` held, as far as can be known.
bool starts_as_it_did(const File& file, const std::string& path, const struct stat& status);
// And whether it holds nothing more.
bool is_unchanged(const File& file, const std::string& path, const struct stat& status);

}  // namespace hkc::host::files
