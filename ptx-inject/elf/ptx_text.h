// PTX as editors save it.
#pragma once

#include <string>
#include <string_view>

#include "src/base/error.h"

namespace hkc::ptx {

// The text in the form that the parser takes, with the same line numbers: UTF-16 is converted, a byte order
// mark and an end-of-file mark are dropped, and a lone CR ends a line. An error if it can't be text.
Result<std::string> plain_text(std::string text);

}  // namespace hkc::ptx
