// The stand-in's lock.
#pragma once

namespace hkc::mpi {

// Holds the one lock, which exists only under MPI_THREAD_MULTIPLE or once there has been a window. Callbacks
// may take it again. No checkpoint ever waits for it.
class Turn {
 public:
  static inline bool needed = false;
  // Within a Turn. From now on there is a lock, and this thread has it.
  static void begin_locking();

  Turn() {
    if (own_.depth++ == 0 && needed) take();
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() {
    if (--own_.depth == 0 && own_.locked) give();
  }

  // Lets other threads in while this one waits.
  class Break {
   public:
    Break();
    Break(const Break&) = delete;
    Break& operator=(const Break&) = delete;
    ~Break();

   private:
    int depth_ = 0;  // 0 if it has not given up the lock.
  };

 private:
  struct OfThread {
    int depth;
    bool locked;
  };

  static void take();
  static void give();

  [[gnu::tls_model("initial-exec")]] static inline thread_local OfThread own_{0, false};
};

}  // namespace hkc::mpi
