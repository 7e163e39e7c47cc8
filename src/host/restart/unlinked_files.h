// Making again what had no name. For hkc-restart; everything here fails by fail().
#pragma once

#include "src/host/restart/restoring.h"

namespace hkc::host::files {

// Makes `fd` hold just what copy_contents() found.
void write_runs(int fd, const File& file, const DecodedRecords& image);
std::string contents_of(const Carried& carried, const DecodedRecords& image);

// An unlinked file or a memfd, with its contents.
Fd make_unlinked(const File& file, const Restoring& restoring);
// Sets its mode and seals, once it has been opened as often as needed.
void finish_unlinked(int fd, const File& file);

// An empty directory that has been removed. It gets `name` for that moment, if that is free.
Fd make_removed_directory(std::string name = "");

}  // namespace hkc::host::files
