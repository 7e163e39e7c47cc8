// Which processes have a checkpoint thread: the one that the user started, and descendants that initialise
// CUDA or MPI, or call hkc.h. The others are saved from a signal handler (src/host/stopped/invited.h).
#pragma once

namespace hkc::checkpoint {

class Service;

// Call once, before main. Ends the process with status 125 if a setting is bad.
// A guest is a child that was started without hkc's variables.
void start_up(bool is_guest) noexcept;
// Call when the process exits. Returns once no image is being written.
void shut_down() noexcept;

// For hkc.h: a process that calls it takes part. fail()s if it can't.
Service& own_service();

}  // namespace hkc::checkpoint
