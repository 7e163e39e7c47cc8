#include "mpi/rank/objects/turn.h"

#include <mutex>
#include <utility>

namespace hkc::mpi {
namespace {

std::mutex the_lock;
thread_local int lock_depth = 0;

}  // namespace

void Turn::take() {
  if (lock_depth++ == 0) the_lock.lock();
}

void Turn::give() {
  if (--lock_depth == 0) the_lock.unlock();
}

Turn::Break::Break() {
  if (needed) depth_ = std::exchange(lock_depth, 0);
  if (depth_ != 0) the_lock.unlock();
}

Turn::Break::~Break() {
  if (depth_ == 0) return;
  the_lock.lock();
  lock_depth = depth_;
}

}  // namespace hkc::mpi
