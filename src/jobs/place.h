// Where a job lies, and whether it has moved. Some batch systems give each start another folder, and copy the
// job's files and images there.
#pragma once

#include <optional>
#include <string>

namespace hkc::jobs {

// Both are absolute and free of symbolic links, or else empty.
struct Place {
  std::string start_folder;  // Where the job was started.
  std::string image_folder;

  bool operator==(const Place&) const = default;
};

// Holds the working directory of `hkc run`, which a script may leave before it starts the program.
inline constexpr const char* kStartFolderVariable = "_HKC_START_FOLDER";

// The working directory, with `image_folder`.
Place this_place(const std::string& image_folder);

// The folder `from`, with all below it, is now at `to`.
struct Move {
  std::string from;
  std::string to;

  std::string apply(const std::string& path) const;
  // For a word of a command, which may hold paths anywhere, as in --input=/old/data.
  std::string apply_in_word(std::string word) const;
  Move reversed() const { return {to, from}; }

  void fields(auto& io) { io(from, to); }
};

// The job's folder is the smallest one that holds both of `before`. It has moved, or was copied, if the
// images now lie at the same place within another folder.
std::optional<Move> find_move(const Place& before, const std::string& image_folder);

// The same, but only if `now` is where that move has taken `before`. Images that were copied by themselves
// to where the job is now started look no different, unless they have another name there.
std::optional<Move> find_move(const Place& before, const Place& now);

}  // namespace hkc::jobs
