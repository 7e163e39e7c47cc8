// The state of some files and folders, to find out later which of them have changed.
//
// It is text: entries of the form "STAMP KIND PATH", each ended by a zero byte. A stamp is a hash of what
// lstat() says. Nothing here allocates.
#pragma once

#include <sys/stat.h>

#include <climits>
#include <cstdint>
#include <string_view>

#include "src/sys/mapped_vector.h"
#include "src/sys/text.h"

namespace hkc::history {

struct ListingEntry {
  enum Kind : char {
    program = 'p',  // The first entry. It names the program that may change the others.
    single = 's',   // A file, a path where nothing is, or a folder whose names are not all listed.
    folder = 'f',   // A folder whose names are all listed.
    exempt = 'x',   // It may change.
    output = 'o',   // The same, for a file that the program is known to write.
    start = 'b',    // Its stamp is when the program began, and its path is "PARENT BLOCKS" (see Start).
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

// Linux counts the blocks of files that a process has dirtied, and tells the parent that waits for it.
struct Start {
  int64_t time_ns = 0;
  pid_t parent = 0;
  uint64_t blocks = 0;  // What the process had dirtied before it became the program.
};
sys::FixedText<80> entry_for(const Start& start);

// The program of the listing in `file`, if that was `parent`'s child and has dirtied more `blocks` than the
// listed files account for. Otherwise it is empty.
sys::FixedText<PATH_MAX> find_writer_elsewhere(const char* file, pid_t parent, uint64_t blocks);

}  // namespace hkc::history
