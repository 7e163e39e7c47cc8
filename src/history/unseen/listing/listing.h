// The state of some files and folders, to find out later which of them have changed.
//
// It is text: entries of the form "STAMP KIND PATH", each ended by a zero byte. A stamp is a hash of what
// lstat() says. Nothing here allocates.
#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <string_view>

#include "src/sys/mapped_vector.h"

namespace hkc::history {

struct ListingEntry {
  enum Kind : char {
    program = 'p',  // The first entry. It names the program that may change the others.
    single = 's',   // A file, a path where nothing is, or a folder whose names are not all listed.
    folder = 'f',   // A folder whose names are all listed.
    exempt = 'x',   // It may change.
  };

  uint64_t stamp = 0;
  Kind kind = single;
  std::string_view path;  // A zero byte follows it.
};

// Of a path as it is now. A listed folder's leaves out its times, and a missing file's is 0.
uint64_t stamp_of(const struct stat& status, ListingEntry::Kind kind);

void append_entry(sys::MappedVector<char>& listing, const ListingEntry& entry);
// Removes the first entry from `listing`.
ListingEntry take_entry(std::string_view& listing);

using ChangeVisitor = void (*)(const void* context, std::string_view path, std::string_view program);

// Visits each path that has been changed, removed or made since the listing in `file` was taken. False if the
// file can't be read.
bool find_changes(const char* file, ChangeVisitor visit, const void* context);

}  // namespace hkc::history
