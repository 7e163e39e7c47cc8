// Ids in /proc: in its paths, and in the files that tell how processes are related.
#pragma once

#include <array>
#include <span>
#include <string_view>

#include "src/ids/ids.h"

namespace hkc::ids {

// Which way to translate: &Numbering::real, &Numbering::seen, or one of their kin.
using Direction = pid_t (Numbering::*)(pid_t) const;

// Writes `path` into `room`, with a zero byte, and with the PID and TID of /proc/PID/task/TID translated. A
// relative path starts at `folder`. Returns the new path, or nothing if no id changes or there is no room.
std::string_view translate_path(const Numbering& ids, Direction direction, int folder, std::string_view path,
                                std::span<char> room);

using ProcPath = std::array<char, 256>;
// `path` as the kernel knows it: itself, or a copy in `room`, or for /proc/PID/exe perhaps the program's.
const char* real_path(int folder, const char* path, std::span<char> room);

// `size` bytes at the start of `room` have just been read from `fd`. If they are the records of a signalfd,
// or the start of a process's stat, status or children, this puts seen ids in them. Returns the new size.
size_t show_ids_in(int fd, std::span<char> room, size_t size);

}  // namespace hkc::ids
