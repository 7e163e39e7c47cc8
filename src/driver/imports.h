// Entry points that a program is linked to directly, and that are newer than the table. No hook sees them.
#pragma once

#include <optional>
#include <string>

namespace hkc::driver {

// One that the loaded objects import, if any. Costs next to nothing unless an object has been loaded since
// the last call, which it then does not repeat itself about. Needs an attached driver.
std::optional<std::string> new_unknown_import();

}  // namespace hkc::driver
