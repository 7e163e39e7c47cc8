// The rule for files that have a name: whether a restart may use each, and how it is brought back to the
// checkpoint. For hkc-restart; everything here fails by fail().
#pragma once

#include <vector>

#include "src/host/restart/liveness.h"
#include "src/host/restart/restoring.h"

namespace hkc::host::files {

struct Repair {
  enum class Action { create, cut, rewrite, remove };

  Action action;
  File file;
};

// Refuses the restart. Under an override, it only warns.
void object_to_restart(const RestoreOptions& options, const Error& objection);

// Changes nothing. `later` are the files that the append journal has for this image.
std::vector<Repair> plan_repairs(const Restoring& restoring, const std::vector<File>& later, Liveness run);
// Whether `file` has the size and contents that it had, as far as can be known.
bool is_unchanged(const File& file, const std::string& path, const struct stat& status);

// Whatever this cuts or overwrites is first made safe beside the image.
void carry_out(const Repair& repair, const Restoring& restoring);

}  // namespace hkc::host::files
