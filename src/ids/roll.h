// The list of old and new ids that a restart without namespaces draws up, in a memfd that all its processes
// share. hkc-restart adds the processes, and the library in each process adds its threads.
//
// FROZEN, since the library comes from the image: the file is an array of IdPair, opened for appending.
#pragma once

#include <cstdint>
#include <string_view>

namespace hkc::ids {

// Among HandOver::values, with the number of the descriptor. The library closes it.
inline constexpr std::string_view kRollKey = "ids";

struct IdPair {
  int32_t seen;
  int32_t real;
};

}  // namespace hkc::ids
