// What libhkc.so offers the stand-in for libmpi, which is a library of its own.
#pragma once

#include <atomic>
#include <cstdint>
#include <cstring>

#include "src/base/error.h"
#include "src/base/log.h"
#include "src/base/settings/types.h"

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

// Another rank on this host.
struct Neighbour {
  int32_t rank = 0;
  uint32_t ring = 0;  // Which of its direct rings is for this rank to write.
};

// The stand-in's part in joining the job, and in each checkpoint. All but make_wire() are called on the
// checkpoint thread, while the program's threads run.
class StandIn {
 public:
  // A memfd, which is saved and restored like any of the app's.
  virtual int make_wire(uint32_t rank, uint32_t size) noexcept = 0;

  // These two let the ranks of a host write into each other's wires. They follow the start, and each
  // close_rings(). `wire` is the neighbour's, and is closed afterwards.
  virtual void add_neighbour(const Neighbour& neighbour, int wire) noexcept = 0;
  virtual void open_rings() noexcept = 0;
  // Once this returns, nothing that the rank writes reaches another rank's wire.
  virtual void close_rings() noexcept = 0;
  // Drops the packets that have been read. Called while the proxy holds, and all ranks' rings are closed.
  virtual void clear_wire() noexcept = 0;

 protected:
  ~StandIn() = default;
};

struct Joining {
  StandIn* stand_in = nullptr;

  // From libhkc.so.
  int wire = -1;
  uint32_t rank = 0;
  uint32_t size = 0;
  const std::atomic<bool>* uses_cuda = nullptr;
  Collectives (*collectives)() = nullptr;  // HKC_COLLECTIVES, which a restart may change.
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
