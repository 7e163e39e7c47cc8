#include "src/ids/handlers.h"

#include <array>
#include <atomic>

#include "src/ids/ids.h"

namespace hkc::ids {
namespace {

constinit std::array<std::atomic<InfoHandler>, NSIG> wrapped{};

void call_with_seen_sender(int signal, siginfo_t* info, void* context) {
  show_sender(*info);
  hkc_call_handler(signal, info, context, wrapped[signal]);
}

// The first two real-time signals are glibc's, and one of those is hkc's too.
bool is_programs(int signal) {
  return signal > 0 && signal < NSIG && signal != __SIGRTMIN && signal != __SIGRTMIN + 1;
}

}  // namespace

InfoHandler wrap_handler(int signal, InfoHandler handler) {
  const bool is_function = reinterpret_cast<uintptr_t>(handler) > reinterpret_cast<uintptr_t>(SIG_IGN);
  if (!is_programs(signal) || !is_function || is_wrapper(handler) || !are_virtual()) return handler;
  wrapped[signal] = handler;
  return call_with_seen_sender;
}

InfoHandler wrapped_handler(int signal) { return is_programs(signal) ? wrapped[signal].load() : nullptr; }

bool is_wrapper(InfoHandler handler) { return handler == call_with_seen_sender; }

}  // namespace hkc::ids
