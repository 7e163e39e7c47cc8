// A thread that maps, fills, verifies and unmaps host memory without pause, as a program's allocator would.
// The driver unmaps its own ranges during a checkpoint and maps over them afterwards, so this thread loses
// data if it is ever given one of those addresses.
#pragma once

namespace hkc::probe {

// Does nothing the second time. Call it once the driver has made its mappings: Linux hands out the highest
// free addresses first, so the driver's then come before those that the thread has freed itself.
void start_allocating_thread();
// Waits until all that the thread holds has been verified, and fail()s if anything was ever overwritten.
void verify_allocations();

}  // namespace hkc::probe
