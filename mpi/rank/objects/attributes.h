// What the app attaches to its objects: attributes, names and hints.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "mpi/rank/objects/object.h"

namespace hkc::mpi {

// `owner` is the handle that the app's callbacks get.
class Attributes {
 public:
  void set(void* owner, int key, void* value);
  bool get(int key, void* result) const;
  void remove(void* owner, int key);
  // The newest first.
  void remove_all(void* owner);
  void inherit(void* old_owner, const Attributes& old);

 private:
  std::vector<std::pair<int, void*>> entries_;
};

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
