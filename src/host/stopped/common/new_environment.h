// What `hkc-restart --env` changes in a restarted process.
#pragma once

#include <span>
#include <string_view>

#include "src/host/records/process.h"

namespace hkc::host {

// Of HandOver::values, once for each NAME=VALUE.
inline constexpr std::string_view kEnvironmentKey = "_HKC_ENV";

// Points `environ` at a new list, and leaves the old one to whoever is reading it or owns it.
void change_environment(const HandOver& hand_over);

// A program may have copied its environment, and pass the copy to a child. These bring that up to date.
size_t count_environment_changes();
// The new entry, if `entry` is one that a restart has replaced; otherwise `entry`.
char* updated_entry(char* entry);
// Writes, from `end` on, the entries that restarts have added and `given` lacks. Returns the new end.
char** append_added_entries(std::span<char* const> given, char** end);

}  // namespace hkc::host
