// Attributes, names and info objects.
#include "mpi/rank/objects/attributes.h"

#include <climits>

#include "mpi/rank/entry.h"
#include "mpi/rank/objects/communicator.h"
#include "mpi/rank/objects/datatype.h"

namespace hkc::mpi {
namespace {

constexpr int kFirstKey = 100;  // Above the predefined ones.

struct Key {
  int (*copy)(void* owner, int key, void* state, void* value, void* copy, int* copied);
  int (*remove)(void* owner, int key, void* value, void* state);
  void* state;
};

// A freed key stays, since attributes may still use it.
std::vector<Key>& all_keys() {
  static auto* const keys = new std::vector<Key>;
  return *keys;
}

Key find_key(int key) {
  require(static_cast<size_t>(key - kFirstKey) < all_keys().size(), MPI_ERR_KEYVAL, "there is no such key");
  return all_keys()[key - kFirstKey];
}

template <class Copy, class Remove>
int make_key(Copy* copy, Remove* remove, void* state) {
  all_keys().push_back(
      {reinterpret_cast<decltype(Key::copy)>(copy), reinterpret_cast<decltype(Key::remove)>(remove), state});
  return kFirstKey + static_cast<int>(all_keys().size()) - 1;
}

int* predefined_attribute(int key) {
  static int values[] = {INT_MAX, MPI_PROC_NULL, MPI_ANY_SOURCE, 0, 0};
  static int universe = 0;
  static_assert(MPI_TAG_UB == 0 && MPI_HOST == 1 && MPI_IO == 2 && MPI_WTIME_IS_GLOBAL == 3 &&
                MPI_APPNUM == 4);
  if (key == MPI_UNIVERSE_SIZE) return &(universe = object(MPI_COMM_WORLD).size());
  if (key == MPI_LASTUSEDCODE) return &last_used_error_code;
  return static_cast<size_t>(key) < std::size(values) ? &values[key] : nullptr;
}

Info::Entries::iterator find_hint(MPI_Info info, const char* key) {
  require(key != nullptr && *key != '\0' && std::string_view(key).size() < MPI_MAX_INFO_KEY, MPI_ERR_INFO_KEY,
          "the key is empty or too long");
  return std::ranges::find_if(object(info).entries, [&](const auto& entry) { return entry.first == key; });
}

}  // namespace

void Attributes::set(void* owner, int key, void* value) {
  remove(owner, key);
  entries_.emplace_back(key, value);
}

bool Attributes::get(int key, void* result) const {
  find_key(key);
  const auto found = std::ranges::find(entries_, key, &std::pair<int, void*>::first);
  if (found != entries_.end()) *static_cast<void**>(result) = found->second;
  return found != entries_.end();
}

void Attributes::remove(void* owner, int key) {
  void* value = nullptr;
  if (!get(key, &value)) return;
  const Key callbacks = find_key(key);
  if (const int code = callbacks.remove != nullptr ? callbacks.remove(owner, key, value, callbacks.state) : 0)
    fault(code, "an attribute's delete callback has failed");
  std::erase_if(entries_, [&](const auto& entry) { return entry.first == key; });
}

void Attributes::remove_all(void* owner) {
  while (!entries_.empty()) remove(owner, entries_.back().first);
}

void Attributes::inherit(void* old_owner, const Attributes& old) {
  // A callback may change the attributes.
  for (const auto& [key, value] : std::vector(old.entries_)) {
    const Key callbacks = find_key(key);
    void* copy = nullptr;
    int copied = 0;
    if (callbacks.copy == nullptr) continue;
    if (const int code = callbacks.copy(old_owner, key, callbacks.state, value, &copy, &copied))
      fault(code, "an attribute's copy callback has failed");
    if (copied) entries_.emplace_back(key, copy);
  }
}

void api::Comm_create_keyval(MPI_Comm_copy_attr_function* copy, MPI_Comm_delete_attr_function* remove,
                             int* key, void* state) {
  *key = make_key(copy, remove, state);
}

void api::Type_create_keyval(MPI_Type_copy_attr_function* copy, MPI_Type_delete_attr_function* remove,
                             int* key, void* state) {
  *key = make_key(copy, remove, state);
}

void api::Keyval_create(MPI_Copy_function* copy, MPI_Delete_function* remove, int* key, void* state) {
  *key = make_key(copy, remove, state);
}

void api::Comm_free_keyval(int* key) { find_key(std::exchange(*key, MPI_KEYVAL_INVALID)); }
void api::Type_free_keyval(int* key) { Comm_free_keyval(key); }
void api::Keyval_free(int* key) { Comm_free_keyval(key); }

void api::Comm_get_attr(MPI_Comm comm, int key, void* value, int* flag) {
  const Attributes& attributes = object(comm).attributes;
  int* predefined = predefined_attribute(key);
  if (predefined != nullptr) *static_cast<int**>(value) = predefined;
  *flag = predefined != nullptr || ((key < 0 || key >= kFirstKey) && attributes.get(key, value));
}

void api::Comm_set_attr(MPI_Comm comm, int key, void* value) {
  object(comm).attributes.set(comm, key, value);
}
void api::Comm_delete_attr(MPI_Comm comm, int key) { object(comm).attributes.remove(comm, key); }
void api::Attr_get(MPI_Comm comm, int key, void* value, int* flag) { Comm_get_attr(comm, key, value, flag); }
void api::Attr_put(MPI_Comm comm, int key, void* value) { Comm_set_attr(comm, key, value); }
void api::Attr_delete(MPI_Comm comm, int key) { Comm_delete_attr(comm, key); }
void api::Type_get_attr(MPI_Datatype type, int key, void* value, int* flag) {
  *flag = object(type).attributes.get(key, value);
}
void api::Type_set_attr(MPI_Datatype type, int key, void* value) {
  object(type).attributes.set(type, key, value);
}
void api::Type_delete_attr(MPI_Datatype type, int key) { object(type).attributes.remove(type, key); }

void api::Comm_set_name(MPI_Comm comm, const char* name) { object(comm).name = name; }
void api::Type_set_name(MPI_Datatype type, const char* name) { object(type).name = name; }
void api::Comm_get_name(MPI_Comm comm, char* name, int* length) {
  give_text(object(comm).name, MPI_MAX_OBJECT_NAME, name, length);
}
void api::Type_get_name(MPI_Datatype type, char* name, int* length) {
  give_text(object(type).name, MPI_MAX_OBJECT_NAME, name, length);
}

void api::Comm_set_info(MPI_Comm comm, MPI_Info info) { object(comm).hints = object(info).entries; }
void api::Comm_get_info(MPI_Comm comm, MPI_Info* info) { *info = share(*new Info(object(comm).hints)); }

void api::Info_create(MPI_Info* info) { *info = share(*new Info); }
void api::Info_dup(MPI_Info info, MPI_Info* made) { *made = share(*new Info(object(info).entries)); }
void api::Info_free(MPI_Info* info) { unshare(object(std::exchange(*info, MPI_INFO_NULL))); }
void api::Info_get_nkeys(MPI_Info info, int* count) {
  *count = static_cast<int>(object(info).entries.size());
}

void api::Info_set(MPI_Info info, const char* key, const char* value) {
  require(value != nullptr && std::string_view(value).size() < MPI_MAX_INFO_VAL, MPI_ERR_INFO_VALUE,
          "the value is too long");
  const auto found = find_hint(info, key);
  (found != object(info).entries.end() ? *found : object(info).entries.emplace_back()) = {key, value};
}

void api::Info_delete(MPI_Info info, const char* key) {
  require(find_hint(info, key) != object(info).entries.end(), MPI_ERR_INFO_NOKEY, "there is no such key");
  object(info).entries.erase(find_hint(info, key));
}

void api::Info_get(MPI_Info info, const char* key, int room, char* value, int* flag) {
  require(room >= 0, MPI_ERR_ARG, "the length is negative");
  *flag = find_hint(info, key) != object(info).entries.end();
  if (*flag) give_text(find_hint(info, key)->second, room + size_t{1}, value);
}

void api::Info_get_valuelen(MPI_Info info, const char* key, int* length, int* flag) {
  *flag = find_hint(info, key) != object(info).entries.end();
  if (*flag) *length = static_cast<int>(find_hint(info, key)->second.size());
}

void api::Info_get_nthkey(MPI_Info info, int index, char* key) {
  require(static_cast<size_t>(index) < object(info).entries.size(), MPI_ERR_ARG, "there are fewer keys");
  give_text(object(info).entries[index].first, MPI_MAX_INFO_KEY, key);
}

}  // namespace hkc::mpi
