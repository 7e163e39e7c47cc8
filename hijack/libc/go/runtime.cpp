#include "hijack/libc/go/runtime.h"

#include <link.h>
#include <pthread.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <span>

#include "hijack/libc/hook.h"
#include "src/base/log.h"
#include "src/elf/loaded_object.h"
#include "src/host/stopped/self/go_runtime.h"

namespace hkc::hijack {

// As entry.S has it.
struct GoThread {
  long number;
  Words words;
  char* stack_top;
  bool frees_stack;
};

extern "C" {
[[gnu::tls_model("initial-exec")]] constinit thread_local GoThread hkc_go_thread{};
extern const size_t hkc_go_stack_bytes;
extern std::array<Hook*, kSystemCalls> hkc_system_call_hooks;
void hkc_go_system_call();
}

namespace {

using namespace std::string_view_literals;
using host::is_go_program;

// Go's Syscall6 moves four arguments into place, makes the call, and compares the result with -4095.
constexpr std::string_view kGoSystemCall =
    "\x49\x89\xf2\x48\x89\xfa\x48\x89\xce\x48\x89\xdf\x0f\x05\x48\x3d\x01\xf0\xff\xff";
// jmp *0(%rip), with its target after it.
constexpr std::string_view kJump = "\xff\x25\0\0\0\0"sv;

pthread_key_t stack_key;

// Looks in the program's segments of this type that have these flags.
char* find_in_program(uint32_t type, uint32_t flags, std::string_view bytes) {
  dl_phdr_info program{};
  dl_iterate_phdr(
      [](dl_phdr_info* first, size_t, void* found) {
        *static_cast<dl_phdr_info*>(found) = *first;
        return 1;
      },
      &program);
  for (const Elf64_Phdr& segment : std::span(program.dlpi_phdr, program.dlpi_phnum)) {
    if (segment.p_type != type || (segment.p_flags & flags) != flags) continue;
    const auto* start = reinterpret_cast<const void*>(program.dlpi_addr + segment.p_vaddr);
    if (void* found = memmem(start, segment.p_filesz, bytes.data(), bytes.size()))
      return static_cast<char*>(found);
  }
  return nullptr;
}

void free_stack(void*) {
  sys::call(SYS_munmap, hkc_go_thread.stack_top - hkc_go_stack_bytes, hkc_go_stack_bytes);
  hkc_go_thread = {};
}

bool divert(char* function) {
  const auto target = reinterpret_cast<uintptr_t>(&hkc_go_system_call);
  const uintptr_t page = reinterpret_cast<uintptr_t>(function) / sys::kPageSize * sys::kPageSize;
  const size_t size = reinterpret_cast<uintptr_t>(function) + kJump.size() + sizeof target - page;
  if (sys::call(SYS_mprotect, page, size, PROT_READ | PROT_WRITE | PROT_EXEC) != 0) return false;
  std::memcpy(std::ranges::copy(kJump, function).out, &target, sizeof target);
  sys::call(SYS_mprotect, page, size, PROT_READ | PROT_EXEC);
  return true;
}

}  // namespace

// On the thread's spare stack. Returns what the kernel would.
extern "C" long hkc_handle_go_system_call() {
  GoThread& thread = hkc_go_thread;
  if (!std::exchange(thread.frees_stack, true)) pthread_setspecific(stack_key, &thread);
  const long result = Call(*hkc_system_call_hooks[thread.number], thread.words, Caller::app, true).run();
  return result == -1 ? -errno : result;
}

bool is_go_without_libc() {
  return is_go_program() && elf::LoadedObject::program().needed_libraries().empty();
}

void follow_go_system_calls() {
  if (!is_go_program()) return;
  char* const function = find_in_program(PT_LOAD, PF_R | PF_X, kGoSystemCall);
  if (function != nullptr && pthread_key_create(&stack_key, free_stack) == 0 && divert(function)) return;
  history::note_lost(nullptr, "a Go program of the job could not be followed");
  log_warning(
      "hkc can't follow the system calls of {}, so a restart won't undo its changes to files; build it with "
      "Go 1.19 or later",
      program_invocation_short_name);
}

}  // namespace hkc::hijack
