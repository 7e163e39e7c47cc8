// Shows seen ids to the signal handlers that are told who sent a signal. While ids are virtual, the kernel
// calls a function of hkc's in the place of each.
#pragma once

#include <csignal>

namespace hkc::ids {

using InfoHandler = void (*)(int, siginfo_t*, void*);

// What to install for an action with SA_SIGINFO, in place of `handler`.
InfoHandler wrap_handler(int signal, InfoHandler handler);
// Whom hkc's function calls at present.
InfoHandler wrapped_handler(int signal);
bool is_wrapper(InfoHandler handler);

// The way to call a handler of the program's. One that ends by jumping to a hook, such as kill(), makes that
// return to `hkc_handler_returns`, by which the hook knows that the call is not hkc's own.
extern "C" void hkc_call_handler(int signal, siginfo_t* info, void* context, InfoHandler handler);
extern "C" [[gnu::visibility("hidden")]] const char hkc_handler_returns[];

}  // namespace hkc::ids
