// The scenes of a random job; see actor.h.
#pragma once

namespace random_tree {

// Any one of those below.
void play_scene();

// channels.cpp
void stream();
void messages();
void shell_pipeline();
void events();

// sharing.cpp
void shared_offset();
void shared_memory();
void private_memory();
void file_lock();

// family.cpp
void zombie();
void stopped_child();
void orphan();
void group();
void session();
void threads();

// signals.cpp
void pending_signal();
void killed_child();
void parents_death();
// A new process drops the masks and handlers of the scenes that it was born in.
void reset_signals();

}  // namespace random_tree
