// What the kernel knows about one thread. It lies on that thread's stack.
#pragma once

#include "src/host/stopped/process/context.h"
#include "src/host/stopped/process/pending.h"
#include "src/host/stopped/self/credentials.h"
#include "src/host/stopped/self/sandbox.h"
#include "src/host/stopped/self/scheduling.h"
#include "src/host/stopped/self/usage.h"
#include "src/ids/locks/held.h"
#include "src/sys/signals.h"

namespace hkc::host {

struct Thread {
  // On the thread itself, with all signals blocked.
  void capture();
  // On its successor. `hand_over_flags` are HandOverFlags.
  void restore(uint32_t hand_over_flags);

  Context context = {};
  pid_t tid = 0;
  pid_t seen_tid = 0;  // As the job sees it.
  pid_t new_tid = 0;
  sys::SignalSet mask = sys::kAllSignals;  // The app's.
  uint64_t fs_base = 0;
  uint64_t gs_base = 0;
  int* tid_address = nullptr;  // Where glibc caches the id, and waits for the thread's end.
  void* robust_list = nullptr;
  size_t robust_list_size = 0;
  int parent_death_signal = 0;
  bool has_rseq = false;
  bool no_new_privileges = false;
  char name[16] = {};
  PendingSignals pending{PendingSignals::Queue::thread};
  ids::HeldLocks locks = {};
  SavedScheduling scheduling;
  SavedCredentials credentials;
  SavedSandbox sandbox;
  SavedUsage usage{RUSAGE_THREAD};
  Thread* next = nullptr;
};

// The calling thread's restartable-sequence area, which the kernel writes to at any time. It is glibc's,
// unless the program has registered another.
struct RseqArea {
  void* address = nullptr;  // Null if there is none.
  uint32_t size = 0;
  static constexpr uint32_t kSignature = 0x53053053;
  uint32_t signature = kSignature;
};
void note_apps_rseq(const RseqArea& area);
RseqArea own_rseq_area();
// Takes the addresses of glibc's __rseq_offset and __rseq_size.
void set_rseq_layout(const ptrdiff_t* offset, const uint32_t* size);

void drop_capabilities();

}  // namespace hkc::host
