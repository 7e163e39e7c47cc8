// posix_spawn. Its child opens files and execs inside libc, so all is done beforehand, in the parent.
#include <spawn.h>

#include <cstring>

#include "hijack/libc/children/launch.h"
#include "hijack/libc/hook.h"
#include "src/host/exec_hold.h"
#include "src/ids/ids.h"
#include "src/sys/mapped_vector.h"
#include "src/sys/proc.h"
#include "src/sys/signals.h"

namespace hkc::hijack {
namespace {

// In these shapes, x is the program, a the arguments, e the environment, c the file actions, s the
// attributes, and b the place for the child's pid. P is the place for its pidfd.

// glibc's struct __spawn_action, which has only ever gained kinds.
struct SpawnAction {
  enum Kind : int { close, duplicate, open, change_directory, change_directory_by_fd };

  Kind kind;
  union {
    int fd;  // The source of a copy.
    const char* directory;
  };
  const char* path;
  int flags;
  mode_t mode;
};
static_assert(sizeof(SpawnAction) == 32);

// A copy of the file actions, whose paths follow moves, and are absolute once the child has changed
// directory.
class Actions {
 public:
  explicit Actions(const posix_spawn_file_actions_t* given) {
    if (given == nullptr ||
        !actions_.append(
            {reinterpret_cast<const SpawnAction*>(given->__actions), static_cast<size_t>(given->__used)}) ||
        !paths_.resize(actions_.size()))
      return;
    copy_ = *given;
    copy_.__actions = reinterpret_cast<__spawn_action*>(actions_.data());
    for (size_t index = 0; index < actions_.size(); ++index) resolve(actions_[index], paths_[index]);
  }

  // Null if there are none, or if they could not be copied.
  const posix_spawn_file_actions_t* copy() const { return copy_.__actions != nullptr ? &copy_ : nullptr; }
  // Where the child ends up; null for here.
  const char* directory() const { return directory_; }

  void record_opens() const {
    for (const SpawnAction& action : actions_) {
      if (action.kind != SpawnAction::open) continue;
      Call::record(
          {.kind = history::Change::Kind::open, .at = {AT_FDCWD, action.path}, .flags = action.flags},
          [] { return history::Change::kNoOwnDescriptor; });
    }
  }

  void add_to(history::Watch& watch) const {
    for (const SpawnAction& action : actions_) {
      if (action.kind == SpawnAction::duplicate) watch.add_descriptor(action.fd);
      if (action.kind != SpawnAction::open || (action.flags & O_ACCMODE) == O_RDONLY) continue;
      const bool is_fresh = (action.flags & (O_TRUNC | O_EXCL)) != 0;
      is_fresh ? watch.add_fresh_output(action.path) : watch.add_argument(action.path);
    }
    if (directory_ != nullptr) watch.change_directory(directory_);
  }

 private:
  void resolve(SpawnAction& action, history::PathBuffer& room) {
    if (action.kind == SpawnAction::open) action.path = resolve(action.path, room);
    if (action.kind == SpawnAction::change_directory)
      directory_ = action.directory = resolve(action.directory, room);
    if (action.kind == SpawnAction::change_directory_by_fd) {
      sys::call(SYS_readlink, sys::FixedText<48>("/proc/thread-self/fd/{}", action.fd).c_str(), room.data(),
                room.size() - 1);
      directory_ = room[0] == '/' ? room.data() : nullptr;
    }
  }

  const char* resolve(const char* path, history::PathBuffer& room) const {
    history::PathBuffer here{};
    if (path[0] != '/' && directory_ == nullptr && sys::call(SYS_getcwd, here.data(), here.size()) < 0)
      return path;
    const sys::FixedText<PATH_MAX> whole("{}{}{}",
                                         path[0] == '/'          ? ""
                                         : directory_ != nullptr ? directory_
                                                                 : here.data(),
                                         path[0] == '/' ? "" : "/", path);
    if (history::follow_moves(whole.c_str(), room) != room.data())
      whole.view().copy(room.data(), room.size() - 1);
    return room.data();
  }

  sys::MappedVector<SpawnAction> actions_;
  sys::MappedVector<history::PathBuffer> paths_;
  posix_spawn_file_actions_t copy_{};
  const char* directory_ = nullptr;
};

long spawn(Call& call, const Program* program) {
  if (program != nullptr && program->is_seen()) {
    sigset_t& childs = call.get<posix_spawnattr_t*>('s')->__ss;
    sys::SignalSet mask = 0;
    std::memcpy(&mask, &childs, sizeof mask);
    mask |= host::held_over_exec(mask);
    std::memcpy(&childs, &mask, sizeof mask);
  }
  return with_lists(program, call.get<List>('a'), call.get<List>('e'), [&](List arguments, List environment) {
    call.set('a', arguments);
    call.set('e', environment);
    return static_cast<int>(call());
  });
}

pid_t process_of(int pidfd) {
  constexpr std::string_view kLabel = "\nPid:\t";
  char buffer[512];
  std::string_view facts =
      sys::read_proc(sys::FixedText<48>("/proc/thread-self/fdinfo/{}", pidfd).c_str(), buffer);
  const size_t label = facts.find(kLabel);
  if (label == std::string_view::npos) return 0;
  facts.remove_prefix(label + kLabel.size());
  return static_cast<pid_t>(sys::take_number(facts));
}

// posix_spawn() is no cancellation point, so this may have destructors.
[[gnu::noinline]] long spawn_with_inheritance(Call& call, bool search) {
  const Actions actions(call.get<const posix_spawn_file_actions_t*>('c'));
  if (actions.copy() != nullptr) call.set('c', actions.copy());
  const Program program(call.get<const char*>('x'), search, call.get<List>('a'), call.get<List>('e'),
                        actions.directory());
  call.set('x', program.path());
  actions.record_opens();
  if (!program.exists() || program.is_seen() || !history::is_recording()) return spawn(call, &program);

  history::Watch watch(program.path());
  actions.add_to(watch);
  watch_launch(watch, program, call);
  watch.start_for_spawn();
  const bool gives_pidfd = call.has('P');
  const char letter = gives_pidfd ? 'P' : 'b';
  int handle = 0;
  auto* const apps_place = call.get<int*>(letter);
  call.set(letter, &handle);
  const long failure = spawn(call, &program);
  const pid_t child = failure != 0 ? 0 : gives_pidfd ? process_of(handle) : handle;
  if (failure == 0 && child == 0)
    history::note_lost(nullptr, "the job ran a program whose changes hkc can't see, and could not watch");
  history::hand_over_watch(sys::own_tid(), child);
  if (failure == 0 && apps_place != nullptr) *apps_place = handle;
  call.set(letter, apps_place);
  return failure;
}

// No checkpoint may come before the child exists, so signals are blocked. The child gets the old mask.
long spawn_for_app(Call& call, bool search) {
  if (!call.is_apps()) return call();
  const sys::SignalSet mask = sys::set_signal_mask(sys::kAllSignals);
  posix_spawnattr_t attributes{};
  if (const auto* given = call.get<const posix_spawnattr_t*>('s')) attributes = *given;
  if ((attributes.__flags & POSIX_SPAWN_SETSIGMASK) == 0) {
    attributes.__flags |= POSIX_SPAWN_SETSIGMASK;
    std::memcpy(&attributes.__ss, &mask, sizeof mask);
  }
  attributes.__pgrp = ids::numbering().real_group(attributes.__pgrp);
  call.set('s', &attributes);
  note_launch();
  const long failure =
      needs_following(call.get<List>('e'))
          ? on_spare_stack(entries_in(call), [&] { return spawn_with_inheritance(call, search); })
          : spawn(call, nullptr);
  if (auto* child = call.get<pid_t*>('b'); failure == 0 && child != nullptr) *child = ids::as_seen(*child);
  sys::set_signal_mask(mask);
  return failure;
}

long spawns(Call& call) { return spawn_for_app(call, false); }
long spawns_from_path(Call& call) { return spawn_for_app(call, true); }

// These return an error number, and glibc has them only since 2.39.
long spawn_with_pidfd(Call& call, bool search) {
  return call.has_function() ? spawn_for_app(call, search) : ENOSYS;
}

long spawns_with_pidfd(Call& call) { return spawn_with_pidfd(call, false); }
long spawns_from_path_with_pidfd(Call& call) { return spawn_with_pidfd(call, true); }

}  // namespace

HKC_FUNCTION(pidfd_spawn, "Pxcsae", spawns_with_pidfd)
HKC_FUNCTION(pidfd_spawnp, "Pxcsae", spawns_from_path_with_pidfd)
HKC_FUNCTION_OF("GLIBC_2.15", posix_spawn, "bxcsae", spawns)
HKC_FUNCTION_OF("GLIBC_2.15", posix_spawnp, "bxcsae", spawns_from_path)

}  // namespace hkc::hijack
