// What exec and posix_spawn have in common.
#pragma once

#include <alloca.h>

#include "hijack/libc/children/program.h"
#include "hijack/libc/children/spare_stack.h"
#include "hijack/libc/hook.h"
#include "src/history/unseen/watch.h"

namespace hkc::hijack {

// The program is starting a child, or turning into one.
void note_launch();

// Makes a call that waits for a child, which may be one that was watched. One has ended only if `wait`
// returns at least `least`.
long wait_and_settle(Call& call, long (*wait)(Call&), long least);

// Adds what the program and the call's lists name, and the descriptors that outlive an exec.
void watch_launch(history::Watch& watch, const Program& program, const Call& call);

// How many arguments and variables the call has.
inline size_t entries_in(const Call& call) {
  return entries_of(call.get<List>('a')).size() + entries_of(call.get<List>('e')).size();
}

// Calls `launch` with the arguments and the environment that `program` is to get. It is null for a child that
// has nothing to inherit.
template <class Launch>
long with_lists(const Program* program, List arguments, List environment, const Launch& launch) {
  const size_t for_environment = room_for(environment);
  const size_t words = for_environment + entries_of(arguments).size() + Program::kExtraArguments;
  const std::span room(static_cast<char**>(alloca(words * sizeof(char*))), words);
  const bool add_preload = program != nullptr && program->needs_preload();
  return launch(program != nullptr ? program->arguments(arguments, room.subspan(for_environment)) : arguments,
                child_environment(environment, add_preload, room.first(for_environment)));
}

}  // namespace hkc::hijack
