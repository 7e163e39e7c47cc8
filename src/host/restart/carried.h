// Puts back what a new machine lacks, from the copies that the image carries (stopped/files/carrier.h).
// Nothing that exists is ever replaced. For hkc-restart; everything here fails by fail().
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "src/host/restart/restoring.h"

namespace hkc::host::files {

// Whether the job's TMPDIR is gone, or is another folder of the same name.
bool has_new_temporary_folder(const Restoring& restoring);
// The job's TMPDIR is made again under its old name. Where that can't be done, or where the job's large files
// have been copied into the new job's TMPDIR, this maps it to that one.
std::optional<PathMap> moved_temporary_folder(const Restoring& restoring);
// A missing input whose folder can't be written to, such as Slurm's copy of a script, becomes an unlinked
// file.
void unlink_inputs_without_a_place(Restoring& restoring);

// These two take a path as the image has it.
bool is_temporary(const Restoring& restoring, std::string_view saved);
// Whether it will be put back if it is missing.
bool is_carried(const Restoring& restoring, std::string_view saved);

// Changes nothing. Refuses if something is missing that did not travel. `exists` takes a mapped path.
void check_carried(const Restoring& restoring, const std::function<bool(const std::string&)>& exists);
// Once the history has been undone. Appends each path that it makes to `made`.
void unpack_carried(const Restoring& restoring, std::vector<std::string>& made);

}  // namespace hkc::host::files
