// Go makes its system calls itself, so no hook on libc would see what it does to files and children. But
// since version 1.19, its packages `os` and `syscall` make them all through one short function. libhkc turns
// that into a jump to entry.S, which leads to the same handlers as syscall() does.
#pragma once

namespace hkc::hijack {

// Without libc, Go puts its own data where each thread's TLS would be, and no code of libhkc's may run there.
bool is_go_without_libc();

// Before main. Does nothing to a program in another language.
void follow_go_system_calls();

}  // namespace hkc::hijack
