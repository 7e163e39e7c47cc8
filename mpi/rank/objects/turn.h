// The stand-in's lock.
#pragma once

namespace hkc::mpi {

// Holds the one lock, which exists only under MPI_THREAD_MULTIPLE. Callbacks may take it again. No checkpoint
// ever waits for it.
class Turn {
 public:
  static inline bool needed = false;

  Turn() : taken_(needed) {
    if (taken_) take();
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() {
    if (taken_) give();
  }

  // Lets other threads in while this one waits.
  class Break {
   public:
    Break();
    Break(const Break&) = delete;
    Break& operator=(const Break&) = delete;
    ~Break();

   private:
    int depth_ = 0;
  };

 private:
  static void take();
  static void give();

  const bool taken_;
};

}  // namespace hkc::mpi
