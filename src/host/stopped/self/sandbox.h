// A sandbox that the job has put itself in is never dropped. Seccomp filters that the hooks have seen are
// installed again. Any other kind refuses the checkpoint.
#pragma once

#include <linux/filter.h>

#include <cstdint>
#include <string_view>

#include "src/host/stopped/common/refusal.h"

namespace hkc::host {

// A copy, which is never freed.
struct Filter {
  const Filter* earlier;
  uint64_t depth;
  uint32_t flags;
  sock_fprog program;
};

// The newest of the calling thread's. A new thread takes over its maker's.
const Filter* own_filter();
void inherit_filter(const Filter* filter);

// For the hooks, around the call. The first returns null if hkc could not work under that filter.
const Filter* prepare_filter(const sock_fprog& program, uint32_t flags);
void note_installed(const Filter& filter);
// From then on, hkc's handlers must make no system call.
void seal_process();
bool is_sealed();

// Before a thread leaves its namespaces by itself. Until then only the main thread's are looked at.
void expect_other_namespaces();

// Before any thread is stopped, with the main thread's status. Returns false after a refusal.
bool check_sandbox(std::string_view status, Refusal& refusal);

class SavedSandbox {
 public:
  void capture();
  bool check(Refusal& refusal) const;
  // On one thread, and then the second on each. They end the process if they can't.
  static void restore_for_all_threads();
  void restore() const;

 private:
  const Filter* filter_ = nullptr;
  bool has_unknown_filter_ = false;
  bool is_confined_ = false;
};

}  // namespace hkc::host
