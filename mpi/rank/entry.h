// What happens around each of the app's calls: the lock, and the error handler.
#pragma once

#include "mpi/rank/objects/object.h"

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

// Gives the call's error code. `blamed` is the handle whose handler gets a Fault; if null, the world's.
int enter(const char* name, void* blamed, void (*run)(const void*), const void* closure);

template <class Body>
int enter(const char* name, void* blamed, const Body& body) {
  return enter(name, blamed, [](const void* closure) { (*static_cast<const Body*>(closure))(); }, &body);
}

// Says that `name` is not supported, and calls the world's handler.
int refuse_call(const char* name);
// The same for Fortran, where it ends the job: the place of the error code among the arguments is not known.
[[noreturn]] void refuse_fortran_call(const char* name);

// The attribute MPI_LASTUSEDCODE.
inline int last_used_error_code = MPI_ERR_LASTCODE;

// That of MPI_FILE_NULL.
Ref<Errhandler>& default_file_errhandler();

// Ends this rank, and with it the job.
[[noreturn]] void end_job(int status, const std::string& why);

}  // namespace hkc::mpi
