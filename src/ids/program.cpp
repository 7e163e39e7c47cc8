#include "src/ids/program.h"

#include <sys/mman.h>

#include <array>
#include <atomic>
#include <climits>
#include <cstring>
#include <utility>

#include "src/sys/io.h"
#include "src/sys/proc.h"
#include "src/sys/syscall.h"
#include "src/sys/text.h"

namespace hkc::ids {
namespace {

using ProgramPath = std::array<char, PATH_MAX>;

// Far beyond the end of any program, and as /proc/PID/maps shows it.
constexpr long kSignOffset = 0x686b63000000;
constexpr std::string_view kSignInMaps = " ---p 686b63000000 ";

// This process's comes first. The others are for calls about other processes, which take turns.
constinit std::array<ProgramPath, 16> programs{};
constinit ProgramPath& program = programs[0];
constinit std::atomic<unsigned> next_turn = 0;
constinit bool link_is_wrong = false;
constinit long sign_address = 0;

void read_program_link(ProgramPath& path) {
  path[std::max(sys::call(SYS_readlink, "/proc/thread-self/exe", path.data(), path.size() - 1), 0L)] = '\0';
}

[[gnu::noinline]] const char* program_of_other(std::string_view process) {
  sys::MappedVector<char> maps;
  sys::read_proc(sys::FixedText<48>("/proc/{}/maps", process).c_str(), maps);
  std::string_view rest = sys::after(maps.bytes(), kSignInMaps);
  std::string_view path = sys::take_line(rest);
  path.remove_prefix(std::min(path.size(), path.find('/')));
  if (path.empty()) return nullptr;
  ProgramPath& room = programs[1 + next_turn++ % (programs.size() - 1)];
  room[path.copy(room.data(), room.size() - 1)] = '\0';
  return room.data();
}

}  // namespace

const char* note_program() {
  if (!link_is_wrong) read_program_link(program);
  return program.data();
}

const char* noted_program() { return program.data(); }

void settle_program(const char* path) {
  std::memmove(program.data(), path, strlen(path) + 1);
  ProgramPath link;
  read_program_link(link);
  link_is_wrong = std::string_view(link.data()) != program.data();
}

void show_program_to_others() {
  if (!link_is_wrong || sign_address > 0) return;
  const sys::RawFile file(program.data(), O_NONBLOCK);
  sign_address = sys::call(SYS_mmap, 0, sys::kPageSize, PROT_NONE, MAP_PRIVATE, file.get(), kSignOffset);
}

void hide_program_from_others() {
  if (const long address = std::exchange(sign_address, 0); address > 0)
    sys::call(SYS_munmap, address, sys::kPageSize);
}

const char* program_behind(std::string_view path) {
  constexpr std::string_view kProc = "/proc/";
  if (!path.starts_with(kProc) || !path.ends_with("/exe")) return nullptr;
  path.remove_prefix(kProc.size());
  const std::string_view process = path.substr(0, path.find('/'));
  path.remove_prefix(process.size());
  if (path != "/exe" && !(path.starts_with("/task/") && std::ranges::count(path, '/') == 3)) return nullptr;
  if (process != "self" && process != "thread-self" && process != sys::TextArgument(sys::own_pid()).view())
    return program_of_other(process);
  return link_is_wrong ? program.data() : nullptr;
}

bool is_program(const char* path) {
  return path >= programs.front().data() && path <= programs.back().data();
}

}  // namespace hkc::ids
