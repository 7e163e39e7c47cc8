// Where files have moved since the program learnt their names.
//
// A restarted program still knows the old paths, so the hooks translate them. Each restart with `--map` adds
// a stage, and a path goes through all stages, oldest first. Children get the stages from their environment.
// Everything here is safe in a signal handler and in a vfork child.
#pragma once

#include <array>
#include <climits>
#include <string_view>

namespace hkc::history {

// hkc-restart hands over one such value for each map: OLD, the separator, and NEW.
inline constexpr std::string_view kMovedKey = "moved";
inline constexpr char kMoveSeparator = '\x1f';

using PathBuffer = std::array<char, PATH_MAX>;

bool has_moves();
// `path` itself if it has not moved, or else its new name, in `buffer`. A relative one starts at the working
// directory.
const char* follow_moves(const char* path, PathBuffer& buffer);

// For a restarted process whose threads stand still: each move, and then the end. False if there is no room.
bool add_move(std::string_view move);
void end_stage();

// NAME=VALUE for the environment. It always has the same address.
const char* moves_entry();
// For a new process, with the value that it has inherited.
void inherit_moves(std::string_view value);

}  // namespace hkc::history
