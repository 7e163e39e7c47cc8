// All that the stand-in exports, and what it does when it is loaded.

#include "mpi/rank/data/operation.h"
#include "mpi/rank/entry.h"
#include "mpi/rank/fortran/arguments.h"
#include "mpi/rank/io/file.h"
#include "mpi/rank/messages/conduit.h"
#include "mpi/rank/messages/forwarded.h"
#include "src/base/process/launcher.h"
#include "src/base/settings/settings.h"
#include "src/elf/loaded_object.h"
#include "src/ranks/libraries.h"
#include "src/ranks/seam.h"
#include "src/sys/job_mark.h"
#include "src/sys/proc.h"

namespace hkc::mpi {
namespace {

// By the program, or by a library that it was started with.
bool is_needed() {
  bool needed = false;
  elf::LoadedObject::for_each([&](const elf::LoadedObject& object) {
    needed |= std::ranges::any_of(object.needed_libraries(), ranks::is_open_mpis);
  });
  return needed;
}

// A tool that a rank runs may be linked with MPI, as those of parallel HDF5 are. It is saved with that rank.
bool descends_from_a_rank() {
  const pid_t root = sys::JobMark::own().live_root();
  sys::MappedVector<char> maps;
  if (root != 0) sys::read_proc(fmt::format("/proc/{}/maps", root).c_str(), maps);
  return maps.bytes().find(fmt::format("/memfd:{} ", Conduit::kWireName)) != std::string_view::npos;
}

[[gnu::constructor]] void on_load() {
  const int apps_errno = errno;
  predefine_datatypes();
  predefine_operations();
  for (void* symbol :
       std::initializer_list<void*>{MPI_ERRORS_ARE_FATAL, MPI_ERRORS_RETURN, &ompi_mpi_errors_abort})
    (new Errhandler)->predefine(symbol);
  (new Group(make_members({})))->predefine(MPI_GROUP_EMPTY);
  (new Info)->predefine(MPI_INFO_ENV);

  // Scripts and their commands inherit the preload, and may have nothing to do with MPI.
  if (is_needed() && launcher_place() && !descends_from_a_rank()) hkc_mpi_expect();
  errno = apps_errno;
}

template <class Handle, bool kCopies>
int copy_attribute(Handle, int, void*, void* value, void* copy, int* copied) {
  if (kCopies) *static_cast<void**>(copy) = value;
  *copied = kCopies;
  return MPI_SUCCESS;
}

}  // namespace
}  // namespace hkc::mpi

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-parameter"
#include "generated/rank.inc"
#pragma GCC diagnostic pop

// What MPI_COMM_DUP_FN and its kin stand for.
#define HKC_ATTRIBUTE_CALLBACKS(prefix, Handle)                                                          \
  OMPI_DECLSPEC int prefix##DUP_FN(Handle owner, int key, void* state, void* in, void* out, int* flag) { \
    return copy_attribute<Handle, true>(owner, key, state, in, out, flag);                               \
  }                                                                                                      \
  OMPI_DECLSPEC int prefix##NULL_COPY_FN(Handle owner, int key, void* state, void* in, void* out,        \
                                         int* flag) {                                                    \
    return copy_attribute<Handle, false>(owner, key, state, in, out, flag);                              \
  }                                                                                                      \
  OMPI_DECLSPEC int prefix##NULL_DELETE_FN(Handle, int, void*, void*) { return MPI_SUCCESS; }

extern "C" {
HKC_ATTRIBUTE_CALLBACKS(OMPI_C_MPI_, MPI_Comm)
HKC_ATTRIBUTE_CALLBACKS(OMPI_C_MPI_COMM_, MPI_Comm)
HKC_ATTRIBUTE_CALLBACKS(OMPI_C_MPI_TYPE_, MPI_Datatype)
HKC_ATTRIBUTE_CALLBACKS(OMPI_C_MPI_WIN_, MPI_Win)

OMPI_DECLSPEC int MPIX_Query_cuda_support() { return 1; }
OMPI_DECLSPEC int MPIX_Query_rocm_support() { return 0; }

// Open MPI 4's libmpi_cxx, which mpicxx links into every program, needs these to load. Only callbacks that
// are given through its C++ classes reach them.
OMPI_DECLSPEC int ompi_errcode_intern_lastused = 0;
OMPI_DECLSPEC void* ompi_errcodes_intern[32] = {};
OMPI_DECLSPEC void* ompi_registered_datareps[32] = {};
[[noreturn]] OMPI_DECLSPEC void ompi_op_set_cxx_callback() {
  end_job(hkc::kExitFailure, "hkc does not support callbacks through MPI's C++ classes; use the C functions");
}
[[noreturn]] OMPI_DECLSPEC void ompi_attr_create_keyval() { ompi_op_set_cxx_callback(); }
[[noreturn]] OMPI_DECLSPEC void ompi_errhandler_create() { ompi_op_set_cxx_callback(); }
[[noreturn]] OMPI_DECLSPEC void ompi_errhandler_invoke() { ompi_op_set_cxx_callback(); }
}
