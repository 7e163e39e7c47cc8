#include "hijack/libc/children/program.h"

#include <elf.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>

#include "src/host/stopped/common/new_environment.h"
#include "src/ids/proc.h"
#include "src/sys/io.h"
#include "src/sys/proc.h"
#include "src/sys/steps/names.h"
#include "src/sys/text.h"

namespace hkc::hijack {
namespace {

using namespace std::string_view_literals;
using LongPath = sys::FixedText<PATH_MAX>;

// It holds the loader's name and the notes, and nearly always the names of the libraries.
constexpr size_t kHeadSize = 64 << 10;
constexpr int kMostInterpreters = 4;
constexpr const char* kSystemLoader = "/lib64/ld-linux-x86-64.so.2";

bool is_runnable(const char* path, struct stat& status) {
  return sys::call(SYS_stat, path, &status) == 0 && S_ISREG(status.st_mode) &&
         sys::call(SYS_access, path, X_OK) == 0;
}

// Then the loader ignores LD_PRELOAD.
bool gains_privileges(const struct stat& status) {
  return ((status.st_mode & S_ISUID) != 0 && status.st_uid != getuid()) ||
         ((status.st_mode & S_ISGID) != 0 && status.st_gid != getgid());
}

// Empty for a static program, and for one of another machine.
std::string_view loader_of(std::string_view head) {
  Elf64_Ehdr header{};
  head.copy(reinterpret_cast<char*>(&header), sizeof header);
  if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_machine != EM_X86_64) return {};
  for (uint64_t index = 0, at = header.e_phoff; index < header.e_phnum && at < head.size();
       ++index, at += sizeof(Elf64_Phdr)) {
    Elf64_Phdr segment{};
    head.copy(reinterpret_cast<char*>(&segment), sizeof segment, at);
    if (segment.p_type == PT_INTERP && segment.p_offset < head.size())
      return head.substr(segment.p_offset, segment.p_filesz - 1);
  }
  return {};
}

// libhkc stays out of it (go/runtime.h). The first text is the type and the name of Go's note.
bool may_be_go_without_libc(std::string_view head) {
  return head.find("\4\0\0\0Go\0\0"sv) != std::string_view::npos &&
         head.find("libc.so.6") == std::string_view::npos;
}

// Another loader may belong to another C library, and AddressSanitizer ends a program in which it isn't
// first.
bool tolerates_preload(std::string_view head) {
  return loader_of(head) == kSystemLoader && head.find("libasan.so") == std::string_view::npos;
}

// It looks like a static program, but heeds LD_PRELOAD.
bool is_system_loader(const char* path) {
  struct stat given{};
  struct stat loader{};
  return sys::call(SYS_stat, path, &given) == 0 && sys::call(SYS_stat, kSystemLoader, &loader) == 0 &&
         given.st_dev == loader.st_dev && given.st_ino == loader.st_ino;
}

// Null if the loader is to search for it, or has options that are not known here.
const char* program_for_loader(List arguments) {
  const std::span<char* const> all = entries_of(arguments);
  size_t index = 1;
  while (index < all.size() && (all[index] == "--library-path"sv || all[index] == "--argv0"sv)) index += 2;
  return index < all.size() && all[index][0] != '-' && strchr(all[index], '/') != nullptr ? all[index]
                                                                                          : nullptr;
}

}  // namespace

Program::Program(const char* name, bool search, List arguments, List environment, const char* directory)
    : path_(name) {
  if (name == nullptr) return;
  if (search && strchr(name, '/') == nullptr) {
    find(name);
    if (path_ == name) return;
  } else if (name[0] == '/' || directory == nullptr) {
    path_ = ids::real_path(AT_FDCWD, name, found_);
    if (path_ == name) path_ = history::follow_moves(name, found_);
  }
  const auto from_directory = [&](const char* path) {
    return path[0] == '/' || directory == nullptr ? LongPath("{}", path) : LongPath("{}/{}", directory, path);
  };
  const LongPath path = from_directory(path_);
  examine(path.c_str(), environment, 0);
  if (is_seen_ && is_binary_) replace_launcher(environment);
  if (!exists_ || is_seen_ || !is_system_loader(path.c_str())) return;
  if (const char* loaded = program_for_loader(arguments))
    examine(from_directory(loaded).c_str(), environment, 1);
  exists_ = true;
}

// A script of that name is left to call the real one.
void Program::replace_launcher(List environment) {
  if (sys::launcher_named(path_) == sys::Launcher::none) return;
  const sys::FixedText<32> prefix("{}=", sys::kHubVariable);
  const std::string_view given = value_in(environment, prefix.view());
  if (given.data() == nullptr) return;
  // The program may have kept its environment since before a restart.
  const std::string_view hub = host::updated_entry(const_cast<char*>(given.data() - prefix.view().size()));
  const size_t space = hub.find(' ');
  if (space == std::string_view::npos) return;
  interpreter_[hub.copy(interpreter_.data(), interpreter_.size() - 1, space + 1)] = '\0';
  runs_interpreter_ = sys::call(SYS_access, interpreter_.data(), X_OK) == 0;
}

void Program::find(const char* name) {
  std::string_view folders = value_in(environ, "PATH=");
  if (folders.data() == nullptr) folders = "/bin:/usr/bin";
  for (size_t from = 0; from <= folders.size();) {
    const std::string_view folder = folders.substr(from, folders.find(':', from) - from);
    from += folder.size() + 1;
    const LongPath candidate("{}/{}", folder.empty() ? "." : folder, name);
    const char* path = history::follow_moves(candidate.c_str(), found_);
    if (struct stat status{}; !is_runnable(path, status)) continue;
    std::memmove(found_.data(), path, strlen(path) + 1);
    path_ = found_.data();
    return;
  }
}

void Program::examine(const char* path, List environment, int depth) {
  struct stat status{};
  exists_ = is_runnable(path, status);
  sys::MappedVector<char> buffer;
  if (!exists_ || !buffer.resize(kHeadSize)) return;
  // Each further page costs a fault, and only the names of the libraries are likely to lie there.
  std::string_view head = sys::read_proc(path, {buffer.data(), sys::kPageSize});
  if (!preloads_hkc(environment) || loader_of(head) != kSystemLoader)
    head = sys::read_proc(path, {buffer.data(), kHeadSize});
  if (head.empty() || depth > kMostInterpreters) return;
  if (head.starts_with("#!")) {
    const LongPath interpreter = read_first_line(head, depth == 0);
    return examine(interpreter.c_str(), environment, depth + 1);
  }
  // execvp() gives a script with no such line to the shell.
  if (!head.starts_with(ELFMAG)) return examine("/bin/sh", environment, depth + 1);
  is_binary_ = depth == 0;
  if (loader_of(head).empty() || gains_privileges(status) || may_be_go_without_libc(head)) return;
  needs_preload_ = !preloads_hkc(environment) && tolerates_preload(head) && can_add_preload();
  is_seen_ = needs_preload_ || preloads_hkc(environment);
}

LongPath Program::read_first_line(std::string_view head, bool is_outermost) {
  constexpr std::string_view kBlanks = " \t";
  std::string_view line = head.substr(2, std::min(head.find('\n'), interpreters_argument_.size()) - 2);
  line = line.substr(0, line.find_last_not_of(kBlanks) + 1);
  line.remove_prefix(std::min(line.size(), line.find_first_not_of(kBlanks)));
  const LongPath named("{}", line.substr(0, line.find_first_of(kBlanks)));
  if (!is_outermost || history::follow_moves(named.c_str(), interpreter_) == named.c_str()) return named;
  runs_interpreter_ = true;
  line.remove_prefix(std::min(line.size(), line.find_first_not_of(kBlanks, named.view().size())));
  line.copy(interpreters_argument_.data(), line.size());
  return LongPath("{}", interpreter_.data());
}

List Program::arguments(List given, std::span<char*> room) const {
  if (!runs_interpreter_) return given;
  char** end = room.data();
  *end++ = const_cast<char*>(interpreter_.data());
  if (interpreters_argument_[0] != '\0') *end++ = const_cast<char*>(interpreters_argument_.data());
  *end++ = const_cast<char*>(path_);
  for (size_t index = 1, count = entries_of(given).size(); index < count; ++index) *end++ = given[index];
  *end = nullptr;
  return room.data();
}

}  // namespace hkc::hijack
