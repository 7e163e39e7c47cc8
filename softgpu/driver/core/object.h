// What handles stand for. A handle is its object's address, and is valid while the object is published.
#pragma once

#include <memory>

#include "softgpu/driver/core/refusal.h"

namespace softgpu::driver {

struct Context;

struct Object {
  virtual ~Object() = default;

  std::shared_ptr<Context> context;  // Whose teardown withdraws this object, if any.
};

void add_object(const std::shared_ptr<Object>& object);
std::shared_ptr<Object> find_object(const void* handle);
void withdraw(const Object& object);
void withdraw_all(const Context& context);

// Turns into a handle of whichever type is wanted.
class Handle {
 public:
  explicit Handle(const Object* object) : object_(const_cast<Object*>(object)) {}

  template <class Opaque>
  operator Opaque*() const {
    return reinterpret_cast<Opaque*>(object_);
  }

 private:
  Object* object_;
};

template <class T>
Handle handle_of(const std::shared_ptr<T>& object) {
  return Handle(object.get());
}

template <class T>
std::shared_ptr<T> publish(const std::shared_ptr<Context>& context = nullptr) {
  auto object = std::make_shared<T>();
  object->context = context;
  add_object(object);
  return object;
}

// Null if `handle` is not that of a T.
template <class T>
std::shared_ptr<T> try_lookup(const void* handle) {
  return std::dynamic_pointer_cast<T>(find_object(handle));
}

template <class T>
std::shared_ptr<T> lookup(const void* handle, CUresult otherwise = CUDA_ERROR_INVALID_HANDLE) {
  std::shared_ptr<T> object = try_lookup<T>(handle);
  require(object, otherwise);
  return object;
}

}  // namespace softgpu::driver
