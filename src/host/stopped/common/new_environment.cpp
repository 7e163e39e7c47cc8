#include "src/host/stopped/common/new_environment.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <new>

#include "src/host/stopped/common/refusal.h"
#include "src/sys/syscall.h"

// Before 5.38, Perl may take any list but its first for one that it has allocated, unless this is set.
extern "C" [[gnu::weak,
             gnu::visibility("default")]] bool PL_use_safe_putenv;  // NOLINT(readability-identifier-naming)

namespace hkc::host {
namespace {

struct EnvironmentChange {
  char* entry;
  const char* replaced;  // Null if the variable was not set.
  const EnvironmentChange* earlier;
};

constinit const EnvironmentChange* newest_change = nullptr;

// With its '='.
std::string_view variable_in(std::string_view entry) { return {entry.data(), entry.find('=') + 1}; }

bool sets_same_variable(std::string_view entry, std::string_view other) {
  return variable_in(entry) == variable_in(other);
}

const EnvironmentChange* newest_change_to(std::string_view entry) {
  const EnvironmentChange* change = newest_change;
  while (change != nullptr && !sets_same_variable(change->entry, entry)) change = change->earlier;
  return change;
}

// Never given back, like what setenv() allocates.
char* lasting_memory(size_t size) {
  const long address =
      sys::call(SYS_mmap, 0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (address < 0) abandon_restart("get memory for the new environment", address);
  return reinterpret_cast<char*>(address);
}

// Returns the new end of `list`, which has room for one more.
char** put_entry(std::string_view entry, char** list, char** end) {
  const auto is_same = [&](const char* other) { return sets_same_variable(entry, other); };
  char** const found = std::find_if(list, end, is_same);
  const std::string_view old = found == end ? "" : *found;
  char* const memory = lasting_memory(sizeof(EnvironmentChange) + entry.size() + old.size() + 2);
  char* const text = memory + sizeof(EnvironmentChange);
  char* const old_text = std::ranges::copy(entry, text).out + 1;
  std::ranges::copy(old, old_text);
  newest_change = new (memory) EnvironmentChange{text, found == end ? nullptr : old_text, newest_change};
  if (found == end) *end++ = text;
  std::replace_if(list, end, is_same, text);
  return end;
}

}  // namespace

void change_environment(const HandOver& hand_over) {
  size_t changes = 0;
  for_each_value(hand_over,
                 [&](std::string_view key, std::string_view) { changes += key == kEnvironmentKey ? 1 : 0; });
  if (changes == 0) return;
  size_t count = 0;
  while (environ != nullptr && environ[count] != nullptr) ++count;
  auto** const list = reinterpret_cast<char**>(lasting_memory((count + changes + 1) * sizeof(char*)));
  char** end = std::copy_n(environ, count, list);
  for_each_value(hand_over, [&](std::string_view key, std::string_view entry) {
    if (key == kEnvironmentKey) end = put_entry(entry, list, end);
  });
  environ = list;
  if (&PL_use_safe_putenv != nullptr) PL_use_safe_putenv = true;
}

size_t count_environment_changes() {
  size_t count = 0;
  for (const EnvironmentChange* change = newest_change; change != nullptr; change = change->earlier) ++count;
  return count;
}

char* updated_entry(char* entry) {
  for (const EnvironmentChange* change = newest_change; change != nullptr; change = change->earlier) {
    if (change->replaced != nullptr && std::string_view(change->replaced) == entry)
      return newest_change_to(entry)->entry;
  }
  return entry;
}

char** append_added_entries(std::span<char* const> given, char** end) {
  char** const start = end;
  for (const EnvironmentChange* change = newest_change; change != nullptr; change = change->earlier) {
    const auto is_same = [&](const char* other) { return sets_same_variable(change->entry, other); };
    if (change->replaced == nullptr && std::ranges::none_of(given, is_same) &&
        std::none_of(start, end, is_same))
      *end++ = newest_change_to(change->entry)->entry;
  }
  return end;
}

}  // namespace hkc::host
