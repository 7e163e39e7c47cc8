// Finding __managed__ variables in code that is about to be loaded.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace hkc::ptx {

// The name of one, if `image` has any and can be read. It is PTX, a cubin or a fatbin; the pointer is as for
// capture_image(). A fatbin wrapper is not looked into: the runtime, whose it is, asks the driver for each.
std::optional<std::string> find_managed_variable(std::string_view image);
std::optional<std::string> find_managed_variable(const void* image);

}  // namespace hkc::ptx
