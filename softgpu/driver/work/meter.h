// Counts what the device executes, and holds it or makes it fault at a given count.
#pragma once

#include <cstdint>
#include <string>

namespace softgpu::driver {

struct Work {
  uint64_t threads = 0;
  uint64_t instructions = 0;
  uint64_t loads = 0;
  uint64_t barriers = 0;
};

struct Totals : Work {
  uint64_t launches = 0;
  uint64_t calls = 0;
  uint64_t resident_threads = 0;
};

Totals& totals();
void count_work(const std::string& kernel, const Work& work);

// How many of `wanted` instructions a kernel may run now: 0 while the device is held.
uint64_t instruction_allowance(uint64_t wanted);
// True once, when SOFTGPU_FAULT_AT is reached.
bool take_fault();

// A checkpoint call asks for the end of a hold. The kernels go on once the process shows that it has queued
// all that it wanted to and is waiting for them: it keeps polling one stream or event, or it locks the
// driver. For a process that waits in another way they go on after a pause.
void request_release();
void note_unfinished_poll(const void* stream_or_event);
void release_hold();

// Lock reports on the last hold, and Unlock sets the next.
void report_since_hold();
void set_next_hold();

void report_totals();

}  // namespace softgpu::driver
