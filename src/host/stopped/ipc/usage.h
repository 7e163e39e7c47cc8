// This process's use of System V objects, as the hooks tell it: their ids, and what SEM_UNDO would undo.
// All here is safe in a signal handler, and leaves errno alone.
#pragma once

#include <sys/sem.h>

#include <span>

#include "src/host/records/ipc.h"

namespace hkc::host {

// For the result of shmget() and its kin. Returns the id that the job is to see.
int note_ipc_got(IpcKind kind, int real, bool is_made);
// The kernel's id for one that the program gives. One that the job had not known is entered as an outsider's.
int real_ipc_id(IpcKind kind, int seen);
// Makes that ask the registry again, since another process may have removed the object.
void doubt_ipc_id(IpcKind kind, int seen);
void note_ipc_removed(IpcKind kind, int seen);
// For a restarted process.
void forget_ipc_ids();

// For a clone of hkc's, which the program would otherwise count among those that have a segment attached.
void detach_segments();

// After a semop() that has succeeded.
void note_semaphore_operations(int seen, std::span<const sembuf> operations);
// Setting a semaphore's value clears its adjustment. -1 stands for all of the set.
void note_semaphore_set(int seen, int number);
// Gives a restarted process its adjustments back, and changes no value. Returns 0, or minus an error number.
long restore_semaphore_adjustments();

// The error for which any of that could not be noted, or 0.
int ipc_usage_error();

}  // namespace hkc::host
