// The DWARF line table with which a cubin maps its machine code to lines of PTX.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace hkc::ptx {

// The line of each row. fail()s if the table is damaged.
std::vector<uint64_t> lines_in_table(std::string_view table);

}  // namespace hkc::ptx
