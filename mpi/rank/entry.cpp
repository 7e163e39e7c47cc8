#include "mpi/rank/entry.h"

#include <unistd.h>

#include <optional>

#include "mpi/rank/objects/communicator.h"
#include "mpi/rank/objects/numbers.h"
#include "src/base/error.h"
#include "src/base/log.h"
#include "src/base/settings/settings.h"
#include "src/ranks/seam.h"

namespace hkc::mpi {
namespace {

// What to call once nothing is left to unwind, since a handler may throw or jump.
struct Handling {
  Errhandler::Function* function = nullptr;
  void* handle = nullptr;
  int code = MPI_SUCCESS;
  std::optional<int> number;  // What a Fortran handler gets in place of the handle.
};

std::string refusal_of(const char* name) {
  return fmt::format("the program has called {}, which hkc does not support; run it without hkc", name);
}

Handling choose_handling(const char* name, void* blamed, const Fault& failure) {
  Object* owner = failure.blamed ? failure.blamed.get() : object_at(blamed);
  if (owner == nullptr ||
      (owner->kind != Kind::communicator && owner->kind != Kind::file && owner->kind != Kind::window))
    owner = blamed == MPI_FILE_NULL ? nullptr : object_at(MPI_COMM_WORLD);
  const Errhandler* handler = owner != nullptr          ? static_cast<Accountable*>(owner)->errhandler.get()
                              : blamed == MPI_FILE_NULL ? default_file_errhandler().get()
                                                        : nullptr;
  if (handler == nullptr || (handler->function == nullptr && handler->handle != MPI_ERRORS_RETURN)) {
    char text[MPI_MAX_ERROR_STRING] = {};
    int length = 0;
    api::Error_string(failure.code, text, &length);
    end_job(failure.code, fmt::format("{}: {} ({})", name, failure.detail, +text));
  }
  Handling handling{handler->function, owner != nullptr ? owner->handle : blamed, failure.code};
  if (handler->in_fortran)
    handling.number = handle_to_number(owner != nullptr ? owner->kind : Kind::file, handling.handle);
  return handling;
}

}  // namespace

void fault(int code, std::string detail) { throw Fault{code, std::move(detail)}; }

int enter(const char* name, void* blamed, void (*run)(const void*), const void* closure) {
  Handling handling;
  {
    const Turn turn;
    try {
      run(closure);
      return MPI_SUCCESS;
    } catch (const Fault& failure) {
      handling = choose_handling(name, blamed, failure);
    } catch (const std::bad_alloc&) {
      // The other ranks may be waiting for what this one has half done.
      end_job(MPI_ERR_NO_MEM, fmt::format("{}: out of memory", name));
    } catch (const Failure& failure) {
      end_job(MPI_ERR_INTERN, fmt::format("{}: {}", name, failure.error().message()));
    }
  }
  int code = handling.code;
  void* handle = handling.number ? static_cast<void*>(&*handling.number) : &handling.handle;
  if (handling.function != nullptr) handling.function(handle, &code, name, nullptr);
  return handling.code;
}

int refuse_call(const char* name) {
  hkc_mpi_log(refusal_of(name).c_str());
  return enter(name, nullptr, [] { fault(MPI_ERR_UNSUPPORTED_OPERATION, "not supported"); });
}

void refuse_fortran_call(const char* name) { end_job(kExitFailure, refusal_of(name)); }

Ref<Errhandler>& default_file_errhandler() {
  static auto* const handler = new Ref<Errhandler>(&object(MPI_ERRORS_RETURN));
  return *handler;
}

void end_job(int status, const std::string& why) {
  const auto* world = static_cast<Communicator*>(object_at(MPI_COMM_WORLD));
  hkc_mpi_log(((world != nullptr ? fmt::format("rank {}: ", world->rank) : "") + why).c_str());
  _exit(status);
}

}  // namespace hkc::mpi
