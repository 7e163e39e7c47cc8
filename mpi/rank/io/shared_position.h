// The position that all ranks of a file share.
//
// A rank must be able to move it while the others compute. So what they have added since their last
// collective call lies in a hidden file beside the file, which goes back at a restart like any other.
// Collective calls add up each rank's own share instead, and so need no such file.
#pragma once

#include "mpi/rank/objects/communicator.h"

namespace hkc::mpi {

class SharedPosition {
 public:
  SharedPosition() = default;
  // `token` is the same on all ranks, and tells this opening of the file from every other.
  SharedPosition(const std::string& file, uint64_t token, int64_t position);

  // Gives the position, and moves it on by `bytes`.
  int64_t take(int64_t bytes);
  // Collective. The same, as if the ranks took their turns in order.
  int64_t take_in_order(Communicator& ranks, int64_t bytes);
  // Every rank must call it alike, right after take_in_order().
  void set(int64_t position) { agreed_ = position; }
  // Collective. Deletes the hidden file.
  void discard(Communicator& ranks) const;

 private:
  std::string path_;
  int64_t agreed_ = 0;   // At the last collective call.
  uint64_t rounds_ = 0;  // Of collective calls.
  int64_t taken_ = 0;    // By this rank, since.
  bool has_file_ = false;
};

}  // namespace hkc::mpi
