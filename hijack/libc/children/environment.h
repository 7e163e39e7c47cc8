// How a child comes to share the job's history, its moves and its ids: through variables of its environment.
//
// Their entries are in `environ` from the start, and point to buffers that a checkpoint or a restart fills
// in. A program that starts a child with another environment has them put back, and libhkc too if that is
// missing. Such a child is a *guest*. It takes out again what was added, and is saved with the job.
#pragma once

#include <span>
#include <string_view>

namespace hkc::hijack {

// Arguments or an environment. It ends with a null pointer, and may be one.
using List = char* const*;
std::span<char* const> entries_of(List list);

// In libhkc's constructor. Joins the parent's history, and returns whether this process is a guest.
bool join_parent();

// Whether a child with this environment has anything to share, or to get back.
bool needs_following(List environment);

// Empty if there is no such variable. `prefix` is its name and the equals sign.
std::string_view value_in(List environment, std::string_view prefix);
bool preloads_hkc(List environment);
// Whether libhkc can be added to an environment that lacks it.
bool can_add_preload();

// How many words child_environment() needs.
size_t room_for(List environment);
// `environment` as a child should get it, built in `room`. It uses no heap, since this may be a vfork child.
List child_environment(List environment, bool add_preload, std::span<char*> room);

}  // namespace hkc::hijack
