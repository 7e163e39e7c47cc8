// The processes that an image holds.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "src/host/records/tree.h"
#include "src/image/reader.h"

namespace hkc::cli {

// None for an image of one process. It fail()s if they can't be read.
std::vector<host::Member> members_of(const image::Reader& image);
std::string_view name_of(host::Member::State state);
std::vector<std::string> draw_members(const std::vector<host::Member>& members);

}  // namespace hkc::cli
