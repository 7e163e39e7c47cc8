// What an MPI handle stands for. All of it is ordinary memory, so an image holds it with no further ado.
#pragma once

#include <cstdint>
#include <string>
#include <utility>

#include "generated/api.h"

namespace hkc::mpi {

enum class Kind : uint8_t {
  communicator,
  datatype,
  errhandler,
  file,
  group,
  info,
  message,
  operation,
  request,
  window
};

struct Object;
void release_number(const Object& object);

// Open MPI's predefined handles are the addresses of data symbols, which a program may copy into itself. So
// every handle here is the address of a pointer to its object. That pointer is null in a null handle.
struct Object {
  explicit Object(Kind of_kind) : kind(of_kind) {}
  Object(const Object&) = delete;
  Object& operator=(const Object&) = delete;
  virtual ~Object() {
    if (number >= 0) release_number(*this);
  }

  bool predefined() const { return handle != &self; }
  void predefine(void* symbol) {
    *static_cast<Object**>(handle = symbol) = this;
    ++references;
  }

  Object* self = this;
  void* handle = &self;
  const Kind kind;
  uint32_t references = 0;  // The app's handles count too.
  int number = -1;          // Its handle in Fortran, once that has been asked for.
};

template <class T>
class Ref {
 public:
  Ref() = default;
  Ref(T* object) : object_(object) {
    if (object_ != nullptr) ++object_->references;
  }
  Ref(const Ref& other) : Ref(other.get()) {}
  Ref(Ref&& other) noexcept : object_(std::exchange(other.object_, nullptr)) {}
  Ref& operator=(Ref other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Ref() {
    if (object_ != nullptr) drop(object_);
  }

  T* get() const { return static_cast<T*>(object_); }
  T* operator->() const { return get(); }
  T& operator*() const { return *get(); }
  explicit operator bool() const { return object_ != nullptr; }

  // Out of line, or g++ 12 sees uses after a free that the count rules out.
  [[gnu::noinline]] static void drop(Object* object) {
    if (--object->references == 0) delete object;
  }

 private:
  Object* object_ = nullptr;
};

// Thrown by any call, and given to an error handler at its entry point.
struct Fault {
  int code;
  std::string detail;
  Ref<Object> blamed;  // Whose handler, if not that of the call's communicator, file or window.
};

[[noreturn]] void fault(int code, std::string detail);

inline void require(bool sound, int code, const char* otherwise) {
  if (!sound) [[unlikely]]
    fault(code, otherwise);
}

inline Object* object_at(void* handle) {
  return handle == nullptr ? nullptr : *static_cast<Object**>(handle);
}

template <class T>
T& resolve(void* handle, Kind kind, int code) {
  Object* found = object_at(handle);
  require(found != nullptr && found->kind == kind, code, "the handle is null or not valid");
  return static_cast<T&>(*found);
}

// A handle for the app, which it must free.
template <class T>
typename T::Handle share(T& object) {
  ++object.references;
  return static_cast<typename T::Handle>(object.handle);
}

inline void unshare(Object& object) {
  if (!object.predefined()) Ref<Object>::drop(&object);
}

struct Errhandler final : Object {
  using Handle = MPI_Errhandler;
  using Function = void(void* handle, int* code, ...);
  explicit Errhandler(Function* called = nullptr) : Object(Kind::errhandler), function(called) {}

  Function* function;
  bool in_fortran = false;
};

inline Errhandler& object(MPI_Errhandler handle) {
  return resolve<Errhandler>(handle, Kind::errhandler, MPI_ERR_ARG);
}

// A communicator, a file or a window.
struct Accountable : Object {
  using Object::Object;
  Ref<Errhandler> errhandler;
};

}  // namespace hkc::mpi
