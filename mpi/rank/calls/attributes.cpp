// Attributes, names and info objects.
#include "mpi/rank/objects/attributes.h"

#include <climits>
#include <deque>

#include "mpi/rank/entry.h"
#include "mpi/rank/objects/communicator.h"
#include "mpi/rank/objects/datatype.h"
#include "mpi/rank/windows/window.h"

namespace hkc::mpi {
namespace {

constexpr int kFirstKey = 100;  // Above the predefined ones.

// A freed key stays, since attributes may still use it. A callback may add keys while it runs.
std::deque<AttributeKey>& all_keys() {
  static auto* const keys = new std::deque<AttributeKey>;
  return *keys;
}

const AttributeKey& find_key(int key) {
  require(static_cast<size_t>(key - kFirstKey) < all_keys().size(), MPI_ERR_KEYVAL, "there is no such key");
  return all_keys()[key - kFirstKey];
}

template <class Handle>
int make_key(int (*copy)(Handle, int, void*, void*, void*, int*), int (*remove)(Handle, int, void*, void*),
             void* state) {
  const auto copying = [=](void* owner, int key, const AttributeValue& value,
                           std::optional<AttributeValue>& result) {
    void* made = nullptr;
    int copied = 0;
    if (copy == nullptr) return MPI_SUCCESS;
    const int code = copy(static_cast<Handle>(owner), key, state, value.in_c(), &made, &copied);
    if (copied) result = made == value.in_c() ? value : AttributeValue(made);
    return code;
  };
  const auto removing = [=](void* owner, int key, const AttributeValue& value) {
    return remove != nullptr ? remove(static_cast<Handle>(owner), key, value.in_c(), state) : MPI_SUCCESS;
  };
  return add_attribute_key({copying, removing});
}

// C keeps pointers to these.
const AttributeValue* predefined_attribute(int key) {
  static_assert(MPI_TAG_UB == 0 && MPI_HOST == 1 && MPI_IO == 2 && MPI_WTIME_IS_GLOBAL == 3 &&
                MPI_APPNUM == 4 && MPI_LASTUSEDCODE == 5 && MPI_UNIVERSE_SIZE == 6);
  static auto& values = *new std::vector<AttributeValue>;
  if (values.empty()) {
    for (const MPI_Aint each :
         {INT_MAX, MPI_PROC_NULL, MPI_ANY_SOURCE, 0, 0, 0, object(MPI_COMM_WORLD).size()})
      values.emplace_back(each);
  }
  *static_cast<MPI_Aint*>(values[MPI_LASTUSEDCODE].in_c()) = last_used_error_code;
  return static_cast<size_t>(key) < values.size() ? &values[key] : nullptr;
}

void give_attribute(const std::optional<AttributeValue>& found, void* value, int* flag) {
  if (found) *static_cast<void**>(value) = found->in_c();
  *flag = found.has_value();
}

Info::Entries::iterator find_hint(MPI_Info info, const char* key) {
  require(key != nullptr && *key != '\0' && std::string_view(key).size() < MPI_MAX_INFO_KEY, MPI_ERR_INFO_KEY,
          "the key is empty or too long");
  return std::ranges::find_if(object(info).entries, [&](const auto& entry) { return entry.first == key; });
}

// Those that `info` does not name stay as they are.
void update_hints(Info::Entries& hints, MPI_Info info) {
  if (info == MPI_INFO_NULL) return;
  for (const auto& entry : object(info).entries) {
    const auto found = std::ranges::find(hints, entry.first, &Info::Entries::value_type::first);
    (found != hints.end() ? *found : hints.emplace_back()) = entry;
  }
}

}  // namespace

int add_attribute_key(AttributeKey callbacks) {
  all_keys().push_back(std::move(callbacks));
  return kFirstKey + static_cast<int>(all_keys().size()) - 1;
}

std::optional<AttributeValue> find_attribute(MPI_Comm comm, int key) {
  const Attributes& attributes = object(comm).attributes;
  if (const AttributeValue* predefined = predefined_attribute(key)) return *predefined;
  return key < 0 || key >= kFirstKey ? attributes.get(key) : std::nullopt;
}

void Attributes::set(void* owner, int key, AttributeValue value) {
  remove(owner, key);
  entries_.emplace_back(key, std::move(value));
}

std::optional<AttributeValue> Attributes::get(int key) const {
  find_key(key);
  const auto found = std::ranges::find(entries_, key, &std::pair<int, AttributeValue>::first);
  return found != entries_.end() ? std::optional(found->second) : std::nullopt;
}

void Attributes::remove(void* owner, int key) {
  const std::optional<AttributeValue> value = get(key);
  if (!value) return;
  if (const int code = find_key(key).remove(owner, key, *value))
    fault(code, "an attribute's delete callback has failed");
  std::erase_if(entries_, [&](const auto& entry) { return entry.first == key; });
}

void Attributes::remove_all(void* owner) {
  while (!entries_.empty()) remove(owner, entries_.back().first);
}

void Attributes::inherit(void* old_owner, const Attributes& old) {
  // A callback may change the attributes.
  for (const auto& [key, value] : std::vector(old.entries_)) {
    std::optional<AttributeValue> copy;
    if (const int code = find_key(key).copy(old_owner, key, value, copy))
      fault(code, "an attribute's copy callback has failed");
    if (copy) entries_.emplace_back(key, *copy);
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

void api::Win_create_keyval(MPI_Win_copy_attr_function* copy, MPI_Win_delete_attr_function* remove, int* key,
                            void* state) {
  *key = make_key(copy, remove, state);
}

void api::Keyval_create(MPI_Copy_function* copy, MPI_Delete_function* remove, int* key, void* state) {
  *key = make_key(copy, remove, state);
}

void api::Comm_free_keyval(int* key) { find_key(std::exchange(*key, MPI_KEYVAL_INVALID)); }
void api::Type_free_keyval(int* key) { Comm_free_keyval(key); }
void api::Win_free_keyval(int* key) { Comm_free_keyval(key); }
void api::Keyval_free(int* key) { Comm_free_keyval(key); }

void api::Comm_get_attr(MPI_Comm comm, int key, void* value, int* flag) {
  give_attribute(find_attribute(comm, key), value, flag);
}

void api::Comm_set_attr(MPI_Comm comm, int key, void* value) {
  object(comm).attributes.set(comm, key, AttributeValue(value));
}
void api::Comm_delete_attr(MPI_Comm comm, int key) { object(comm).attributes.remove(comm, key); }
void api::Attr_get(MPI_Comm comm, int key, void* value, int* flag) { Comm_get_attr(comm, key, value, flag); }
void api::Attr_put(MPI_Comm comm, int key, void* value) { Comm_set_attr(comm, key, value); }
void api::Attr_delete(MPI_Comm comm, int key) { Comm_delete_attr(comm, key); }
void api::Type_get_attr(MPI_Datatype type, int key, void* value, int* flag) {
  give_attribute(object(type).attributes.get(key), value, flag);
}
void api::Type_set_attr(MPI_Datatype type, int key, void* value) {
  object(type).attributes.set(type, key, AttributeValue(value));
}
void api::Type_delete_attr(MPI_Datatype type, int key) { object(type).attributes.remove(type, key); }
void api::Win_get_attr(MPI_Win win, int key, void* value, int* flag) {
  give_attribute(find_attribute(win, key), value, flag);
}
void api::Win_set_attr(MPI_Win win, int key, void* value) {
  object(win).attributes.set(win, key, AttributeValue(value));
}
void api::Win_delete_attr(MPI_Win win, int key) { object(win).attributes.remove(win, key); }

void api::Comm_set_name(MPI_Comm comm, const char* name) { object(comm).name = name; }
void api::Type_set_name(MPI_Datatype type, const char* name) { object(type).name = name; }
void api::Win_set_name(MPI_Win win, const char* name) { object(win).name = name; }
void api::Comm_get_name(MPI_Comm comm, char* name, int* length) {
  give_text(object(comm).name, MPI_MAX_OBJECT_NAME, name, length);
}
void api::Type_get_name(MPI_Datatype type, char* name, int* length) {
  give_text(object(type).name, MPI_MAX_OBJECT_NAME, name, length);
}
void api::Win_get_name(MPI_Win win, char* name, int* length) {
  give_text(object(win).name, MPI_MAX_OBJECT_NAME, name, length);
}

void api::Comm_set_info(MPI_Comm comm, MPI_Info info) { update_hints(object(comm).hints, info); }
void api::Comm_get_info(MPI_Comm comm, MPI_Info* info) { *info = share(*new Info(object(comm).hints)); }
void api::Win_set_info(MPI_Win win, MPI_Info info) { update_hints(object(win).hints, info); }
void api::Win_get_info(MPI_Win win, MPI_Info* info) { *info = share(*new Info(object(win).hints)); }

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
