// The memory of MPI_Win_allocate and MPI_Win_allocate_shared. It starts as zeros.
//
// Shared memory is a file in /dev/shm, which has a name only until all ranks have mapped it. How it is saved
// once, and shared again after a restart, is told in src/host/records/shared_windows.h.
#pragma once

#include "mpi/rank/objects/communicator.h"
#include "src/base/file.h"

namespace hkc::mpi {

class WindowAllocation {
 public:
  // All of `ranks` call these, and all of them fault if one does. `size` may differ only in the first.
  static WindowAllocation make_private(Communicator& ranks, size_t size);
  static WindowAllocation make_shared(Communicator& ranks, size_t size);
  void free(Communicator& ranks);

  char* start() const { return start_; }

 private:
  int map(int descriptor, size_t size);
  void unmap();
  int try_to_share(Communicator& ranks, size_t size);

  char* start_ = nullptr;
  size_t size_ = 0;
  bool shared_ = false;
  Fd file_;  // Rank 0 keeps it open, and so has the contents in its image.
};

}  // namespace hkc::mpi
