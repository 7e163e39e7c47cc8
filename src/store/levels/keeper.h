// Publishes the sets of an MPI job. Each rank's proxy has a Keeper, and the Keepers work in step: for each
// new set they survey the levels, copy the set to those that are due, and delete the sets that have expired.
//
// A Keeper has a thread, "hkc-levels", which alone uses `peers`. A flush to HKC_DIR gets a second thread, so
// that a slow shared file system delays neither the copies of later sets nor their retention. One private
// mutex guards what the threads and the caller tell each other, and is never held during I/O.
//
// A Keeper logs what goes wrong, and never ends the job.
#pragma once

#include <memory>
#include <string>

#include "src/store/levels/peers.h"

namespace hkc::store {

class Keeper {
 public:
  explicit Keeper(Peers& peers);
  // Without finish(), make the calls of `peers` fail first.
  ~Keeper();

  // Every rank calls this with to_bytes() of its Publication, once every image of the set is safe. Returns at
  // once.
  void add(const std::string& publication);
  // Every rank calls this before the job ends, with status 75 too. Waits for the copying, at full speed.
  void finish();

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace hkc::store
