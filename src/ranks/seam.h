// What libhkc.so offers the stand-in for libmpi, which is a library of its own.
#pragma once

#include <atomic>
#include <cstdint>
#include <cstring>

#include "src/base/error.h"
#include "src/base/log.h"

namespace hkc::ranks {

// An MPI-IO file that the proxy has open, which no image can hold. It lies in the wire. Only the stand-in in
// an image of an earlier release raises it, since today's opens its files itself.
struct Obstacle {
  std::atomic<uint32_t> present;
  char file[512];  // One that is open.

  Error error() const {
    return hkc::error("the MPI-IO file {} is open", printable({file, strnlen(file, sizeof file)}))
        .advise("ask again once the program has closed it");
  }
};

struct Joining {
  // From the stand-in.
  int wire = -1;                   // A memfd, which is saved and restored like any of the app's.
  void (*clear_wire)() = nullptr;  // Drops the packets that have been read. Called while the proxy holds.

  // From libhkc.so.
  uint32_t rank = 0;
  uint32_t size = 0;
  const std::atomic<bool>* uses_cuda = nullptr;
};

}  // namespace hkc::ranks

extern "C" {
// The program will call MPI_Init, so that an image of this process alone would be useless.
[[gnu::visibility("default")]] void hkc_mpi_expect() noexcept;
// Starts the proxy, and makes this process a rank. A failure ends it, with status 125.
[[gnu::visibility("default")]] void hkc_mpi_join(hkc::ranks::Joining* joining) noexcept;
// log_line(), by the library that knows where hkc's lines go.
[[gnu::visibility("default")]] void hkc_mpi_log(const char* text) noexcept;
// Every rank has reached MPI_Finalize. Returns once the proxy has left MPI.
[[gnu::visibility("default")]] void hkc_mpi_leave() noexcept;
}
