// What happens around each of the app's calls: the lock, and the error handler.
#pragma once

#include "mpi/rank/objects/object.h"
#include "mpi/rank/objects/turn.h"

namespace hkc::mpi {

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
