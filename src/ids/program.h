// What /proc/PID/exe should name. Only a process with a capability can set that link, so after a restart
// without namespaces it usually names hkc-restart, and the hooks stand in for it.
#pragma once

#include <string_view>

namespace hkc::ids {

// At a checkpoint. The program's path, which a restarted process then remembers.
const char* note_program();
const char* noted_program();
// In a restarted process, with the path as it is called now.
void settle_program(const char* path);

// A process whose link is wrong tells the job's others by mapping a page of its program, which they find in
// /proc/PID/maps. That page must not be in an image.
void show_program_to_others();
void hide_program_from_others();

// The program, if `path` is a link to it and the kernel's is wrong; otherwise null. An id in `path` is a real
// one.
const char* program_behind(std::string_view path);
// Whether program_behind() has given this very pointer.
bool is_program(const char* path);

}  // namespace hkc::ids
