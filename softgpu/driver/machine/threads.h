// What the checkpoint calls do with threads. NVIDIA's driver serves them on a thread of its own, and holds
// locks from Lock to Unlock. glibc tells the owner of such a lock by its thread id.
#pragma once

#include <functional>

namespace softgpu::driver {

// Runs `body` on the restore thread, and passes on its refusal. The first call starts that thread.
void on_restore_thread(const std::function<void()>& body);

// A recursive mutex, and a rwlock for writing. The last two refuse where NVIDIA's driver would hang.
void take_process_locks();
// Locks the mutex once more, signals the calling thread, and has a new thread find both locks taken.
void check_process_locks();
void release_process_locks();

}  // namespace softgpu::driver
