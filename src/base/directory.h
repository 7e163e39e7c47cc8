#pragma once

#include <string>
#include <vector>

#include "src/base/error.h"

namespace hkc {

// The names in a folder, in no order.
Result<std::vector<std::string>> list_directory(const std::string& path);

// Makes an absolute `folder` and those above it, and syncs their names: no file in it is safe before.
Status make_folder(const std::string& folder);

// Where hkc is installed: the folder above the bin, lib or libexec that holds this program or library.
std::string install_prefix();
// For a restarted process, whose own install may have moved or gone.
void set_install_prefix(const std::string& prefix);

}  // namespace hkc
