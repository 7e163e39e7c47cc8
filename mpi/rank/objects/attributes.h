// What the app attaches to its objects: attributes, names and hints.
#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "mpi/rank/objects/object.h"

namespace hkc::mpi {

// C stores a pointer, and Fortran an integer. C sees Fortran's as a pointer to the integer, and Fortran sees
// C's as an address.
class AttributeValue {
 public:
  explicit AttributeValue(void* pointer) : pointer_(pointer) {}
  explicit AttributeValue(MPI_Aint integer) : integer_(std::make_shared<MPI_Aint>(integer)) {}

  void* in_c() const { return integer_ ? integer_.get() : pointer_; }
  MPI_Aint in_fortran() const { return integer_ ? *integer_ : reinterpret_cast<MPI_Aint>(pointer_); }

 private:
  void* pointer_ = nullptr;
  std::shared_ptr<MPI_Aint> integer_;
};

// The app's callbacks. Each returns an error code, and `owner` is a handle.
struct AttributeKey {
  std::function<int(void* owner, int key, const AttributeValue& value, std::optional<AttributeValue>& copy)>
      copy;
  std::function<int(void* owner, int key, const AttributeValue& value)> remove;
};

int add_attribute_key(AttributeKey callbacks);

class Attributes {
 public:
  void set(void* owner, int key, AttributeValue value);
  std::optional<AttributeValue> get(int key) const;
  void remove(void* owner, int key);
  // The newest first.
  void remove_all(void* owner);
  void inherit(void* old_owner, const Attributes& old);

 private:
  std::vector<std::pair<int, AttributeValue>> entries_;
};

// The predefined ones too, which are as if Fortran had set them.
std::optional<AttributeValue> find_attribute(MPI_Comm comm, int key);

struct Info final : Object {
  using Handle = MPI_Info;
  using Entries = std::vector<std::pair<std::string, std::string>>;
  explicit Info(Entries given = {}) : Object(Kind::info), entries(std::move(given)) {}

  Entries entries;
};

inline Info& object(MPI_Info handle) { return resolve<Info>(handle, Kind::info, MPI_ERR_INFO); }

// Cuts `text` to fit `room` bytes with its zero.
inline void give_text(std::string_view text, size_t room, char* to, int* length = nullptr) {
  const size_t size = text.copy(to, room - 1);
  to[size] = '\0';
  if (length != nullptr) *length = static_cast<int>(size);
}

template <class T>
void give_list(const std::vector<T>& list, int room, T* to) {
  std::copy_n(list.begin(), std::clamp<size_t>(std::max(room, 0), 0, list.size()), to);
}

template <class T>
std::vector<T> take_list(const T* from, int count) {
  require(count >= 0 && (count == 0 || from != nullptr), MPI_ERR_ARG,
          "a list is null, or its length negative");
  return {from, from + count};
}

}  // namespace hkc::mpi
