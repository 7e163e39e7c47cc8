#include "softgpu/driver/core/object.h"

#include <unordered_map>
#include <vector>

#include "softgpu/driver/core/lock.h"

namespace softgpu::driver {
namespace {

struct Objects : std::unordered_map<const void*, std::shared_ptr<Object>> {};

}  // namespace

void add_object(const std::shared_ptr<Object>& object) { immortal<Objects>()[object.get()] = object; }

std::shared_ptr<Object> find_object(const void* handle) {
  const auto found = immortal<Objects>().find(handle);
  return found == immortal<Objects>().end() ? nullptr : found->second;
}

// The object dies after it has left the table, so its destructor may withdraw others.
void withdraw(const Object& object) { immortal<Objects>().extract(&object); }

void withdraw_all(const Context& context) {
  std::vector<std::shared_ptr<Object>> owned;
  for (const auto& [handle, object] : immortal<Objects>()) {
    if (object->context.get() == &context) owned.push_back(object);
  }
  for (const auto& object : owned) withdraw(*object);
}

}  // namespace softgpu::driver
