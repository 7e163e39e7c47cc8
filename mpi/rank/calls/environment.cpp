// Starting and ending, time, memory, error codes and error handlers.
#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include <climits>
#include <cstdlib>
#include <ctime>

#include "mpi/rank/entry.h"
#include "mpi/rank/io/file.h"
#include "mpi/rank/messages/transport.h"
#include "mpi/rank/windows/window.h"
#include "src/base/settings/settings.h"
#include "src/base/version.h"

namespace hkc::mpi {
namespace {

std::atomic<bool> was_initialised{false};
std::atomic<bool> was_finalised{false};
int thread_level = MPI_THREAD_SINGLE;
pthread_t main_thread;
time_t first_second = 0;

struct OwnError {
  int error_class;
  std::string text;
};

// Those after MPI_ERR_LASTCODE.
std::vector<OwnError>& own_errors() {
  static auto* const errors = new std::vector<OwnError>;
  return *errors;
}

OwnError* find_own_error(int code) {
  const size_t index = code - MPI_ERR_LASTCODE - 1;
  return index < own_errors().size() ? &own_errors()[index] : nullptr;
}

// Preloaded, the stand-in would answer for any MPI, whatever its ABI.
void refuse_other_mpi() {
  Dl_info other{};
  if (dladdr(dlsym(RTLD_NEXT, "PMPI_Init"), &other) == 0) return;
  end_job(kExitFailure, fmt::format("the program uses {}, and hkc supports only Open MPI", other.dli_fname));
}

Ref<Errhandler>& errhandler_of(MPI_File file) {
  return file == MPI_FILE_NULL ? default_file_errhandler() : object(file).errhandler;
}

template <class Function>
MPI_Errhandler make_errhandler(Function* function) {
  require(function != nullptr, MPI_ERR_ARG, "the function is null");
  return share(*new Errhandler(reinterpret_cast<Errhandler::Function*>(function)));
}

}  // namespace

void api::Init_thread(int*, char***, int required, int* provided) {
  require(!was_initialised, MPI_ERR_OTHER, "MPI has been initialised before");
  refuse_other_mpi();
  transport = new Transport;
  predefine_communicators(transport->conduit().rank(), transport->conduit().size());
  *provided = thread_level = std::clamp<int>(required, MPI_THREAD_SINGLE, MPI_THREAD_MULTIPLE);
  if (thread_level == MPI_THREAD_MULTIPLE) Turn::begin_locking();
  main_thread = pthread_self();
  first_second += static_cast<time_t>(Wtime());
  was_initialised = true;
}

void api::Init(int* argc, char*** argv) {
  int provided = 0;
  Init_thread(argc, argv, MPI_THREAD_SINGLE, &provided);
}

// A rank can be saved for as long as it waits here for the others. A forked child gets here through the
// program's handlers for exit(), and has nothing to end.
void api::Finalize() {
  if (!Conduit::is_in_forked_child()) {
    object(MPI_COMM_SELF).attributes.remove_all(MPI_COMM_SELF);
    Barrier(MPI_COMM_WORLD);
    hkc_mpi_leave();
  }
  ompi_mpi_comm_world.object = nullptr;
  was_finalised = true;
}

void api::Abort(MPI_Comm, int status) {
  end_job(status, fmt::format("the program has called MPI_Abort({})", status));
}

void api::Initialized(int* flag) { *flag = was_initialised; }
void api::Finalized(int* flag) { *flag = was_finalised; }
void api::Query_thread(int* provided) { *provided = thread_level; }
void api::Is_thread_main(int* flag) { *flag = pthread_equal(main_thread, pthread_self()) != 0; }
void api::Pcontrol(int, ...) {}

void api::Get_version(int* version, int* subversion) {
  *version = 3;
  *subversion = 1;
}

void api::Get_library_version(char* text, int* length) {
  give_text(fmt::format("Open MPI, through hkc {}", version()), MPI_MAX_LIBRARY_VERSION_STRING, text, length);
}

void api::Get_processor_name(char* name, int* length) {
  if (!Conduit::is_in_forked_child()) return forwarded::Get_processor_name(name, length);
  char host[HOST_NAME_MAX + 1] = {};
  gethostname(host, HOST_NAME_MAX);
  give_text(host, MPI_MAX_PROCESSOR_NAME, name, length);
}

// libhkc.so keeps this clock from going back at a restart.
double api::Wtime() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return static_cast<double>(now.tv_sec - first_second) + 1e-9 * static_cast<double>(now.tv_nsec);
}

double api::Wtick() { return 1e-9; }

void api::Alloc_mem(MPI_Aint size, MPI_Info, void* result) {
  require(size >= 0, MPI_ERR_ARG, "the size is negative");
  require(posix_memalign(static_cast<void**>(result), 64, size) == 0, MPI_ERR_NO_MEM, "out of memory");
}

void api::Free_mem(void* memory) { std::free(memory); }

void api::Add_error_code(int error_class, int* code) {
  own_errors().push_back({error_class});
  *code = last_used_error_code = MPI_ERR_LASTCODE + static_cast<int>(own_errors().size());
}

void api::Add_error_class(int* error_class) { Add_error_code(last_used_error_code + 1, error_class); }

void api::Add_error_string(int code, const char* text) {
  require(find_own_error(code) != nullptr && text != nullptr, MPI_ERR_ARG,
          "the code is not the program's own");
  find_own_error(code)->text = text;
}

void api::Error_class(int code, int* error_class) {
  require(code >= 0 && code <= last_used_error_code, MPI_ERR_ARG, "there is no such error code");
  *error_class = code <= MPI_ERR_LASTCODE ? code : find_own_error(code)->error_class;
}

void api::Error_string(int code, char* text, int* length) {
  if (const OwnError* own = find_own_error(code))
    return give_text(own->text, MPI_MAX_ERROR_STRING, text, length);
  try {
    forwarded::Error_string(code, text, length);
  } catch (const Fault&) {
    give_text(fmt::format("MPI error {}", code), MPI_MAX_ERROR_STRING, text, length);
  }
}

void api::Comm_create_errhandler(MPI_Comm_errhandler_function* function, MPI_Errhandler* made) {
  *made = make_errhandler(function);
}

void api::File_create_errhandler(MPI_File_errhandler_function* function, MPI_Errhandler* made) {
  *made = make_errhandler(function);
}

void api::Win_create_errhandler(MPI_Win_errhandler_function* function, MPI_Errhandler* made) {
  *made = make_errhandler(function);
}

void api::Errhandler_free(MPI_Errhandler* handler) {
  unshare(object(std::exchange(*handler, MPI_ERRHANDLER_NULL)));
}

void api::Comm_set_errhandler(MPI_Comm comm, MPI_Errhandler handler) {
  object(comm).errhandler = &object(handler);
}
void api::File_set_errhandler(MPI_File file, MPI_Errhandler handler) {
  errhandler_of(file) = &object(handler);
}
void api::Win_set_errhandler(MPI_Win win, MPI_Errhandler handler) {
  object(win).errhandler = &object(handler);
}
void api::Win_get_errhandler(MPI_Win win, MPI_Errhandler* handler) {
  *handler = share(*object(win).errhandler);
}
void api::Comm_get_errhandler(MPI_Comm comm, MPI_Errhandler* handler) {
  *handler = share(*object(comm).errhandler);
}
void api::File_get_errhandler(MPI_File file, MPI_Errhandler* handler) {
  *handler = share(*errhandler_of(file));
}

int api::Comm_call_errhandler(MPI_Comm comm, int code) {
  enter("MPI_Comm_call_errhandler", comm, [&] { fault(code, "the program reports an error"); });
  return MPI_SUCCESS;
}

int api::Win_call_errhandler(MPI_Win win, int code) {
  enter("MPI_Win_call_errhandler", win, [&] { fault(code, "the program reports an error"); });
  return MPI_SUCCESS;
}

int api::File_call_errhandler(MPI_File file, int code) {
  enter("MPI_File_call_errhandler", file, [&] { fault(code, "the program reports an error"); });
  return MPI_SUCCESS;
}

}  // namespace hkc::mpi
