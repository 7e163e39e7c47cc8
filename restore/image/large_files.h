// The mapped files that an image leaves out.
#pragma once

#include "restore/image/saved_process.h"
#include "src/base/file.h"
#include "src/host/restart/restorer.h"

namespace hkc::restore {

using PathMaps = std::span<const host::files::PathMap>;

// Whether each is there, and shows the same bytes.
Status check_large_files(std::span<const SavedProcess> processes, PathMaps maps);

Result<Fd> open_large_file(const SavedProcess& saved, const host::MappingRecord& mapping, PathMaps maps);

}  // namespace hkc::restore
