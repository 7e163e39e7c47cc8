#include "mpi/rank/objects/turn.h"

#include <pthread.h>

#include <memory>
#include <mutex>
#include <utility>

namespace hkc::mpi {
namespace {

std::mutex the_lock;

}  // namespace

void Turn::begin_locking() {
  // A forked child lacks the thread that may have had the lock, and may still ask MPI_Finalized.
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] {
    if (!own_.locked) std::construct_at(&the_lock);
  });
  needed = true;
  if (!own_.locked) take();
}

void Turn::take() {
  the_lock.lock();
  own_.locked = true;
}

void Turn::give() {
  own_.locked = false;
  the_lock.unlock();
}

Turn::Break::Break() {
  if (!own_.locked) return;
  depth_ = std::exchange(own_.depth, 0);
  give();
}

Turn::Break::~Break() {
  if (depth_ == 0) return;
  take();
  own_.depth = depth_;
}

}  // namespace hkc::mpi
