// Runs hkc-zfp on batches of tiles.
//
// zfp stays out of the app's process. Distributions ship it only as a shared library that is linked with
// OpenMP, whose start binds the calling thread under OMP_PROC_BIND. The app may have another zfp or OpenMP
// under the same names. And the app's rounding and flushing modes must not change what is decoded.
#pragma once

#include <cstddef>

#include "src/base/file.h"
#include "src/lossy/batch.h"

namespace hkc::lossy {

// All of it fail()s on an error.
class Coder {
 public:
  // Its batch has room for the array's tiles, up to Batch::kMostTiles of them.
  Coder(const Array& array, Direction direction);
  Coder(const Coder&) = delete;
  Coder& operator=(const Coder&) = delete;
  ~Coder();

  Batch& batch() { return *batch_; }
  // Returns once all tiles of the batch are done. The app gets no SIGCHLD, and its waits find no child.
  void run();

 private:
  Fd file_;
  size_t size_ = 0;
  Batch* batch_ = nullptr;
};

// fail()s unless hkc-zfp can be run.
void check_coder();

}  // namespace hkc::lossy
