// The two libraries called libmpi: Open MPI's, and hkc's stand-in for it.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "src/base/error.h"

namespace hkc::ranks {

inline constexpr std::string_view kMpiLibrary = "libmpi.so.40";
inline constexpr std::string_view kFortranLibrary = "libmpi_mpifh.so.40";
inline constexpr std::string_view kStandInFolder = "lib/mpi";  // Under install_prefix().

// A Fortran program may name only the library of its bindings.
inline bool is_open_mpis(std::string_view library) {
  return library == kMpiLibrary || library == kFortranLibrary || library == "libmpi_usempif08.so.40";
}

// The path of the real one: beside the launcher, or else where this program would find it. Empty leaves the
// choice to the loader.
std::string find_open_mpi();

// What a program's file asks of the loader.
struct Imports {
  std::vector<std::string> libraries;

  bool needs_open_mpi() const;
  // Refuses another MPI, which the loader would fail on in its own words.
  Status check_bindings(const std::string& program) const;
};

}  // namespace hkc::ranks
