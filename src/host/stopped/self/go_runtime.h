// What Go's runtime has learnt from the kernel without libc, and a restart without namespaces makes untrue.
// These do nothing in any other program.
#pragma once

#include <sys/types.h>

namespace hkc::host {

bool is_go_program();

// Go signals a thread by its id to preempt a goroutine. Call this on the thread itself.
void renumber_go_thread(pid_t old_id, pid_t new_id);

// The second makes Go call `hook` where it would call `in_vdso`.
void note_go_clock(void* in_vdso, void* hook);
void redirect_go_clock();

}  // namespace hkc::host
