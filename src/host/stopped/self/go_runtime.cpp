#include "src/host/stopped/self/go_runtime.h"

#include <elf.h>
#include <sys/auxv.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <span>

#include "src/sys/syscall.h"

namespace hkc::host {
namespace {

// In words. A goroutine names its thread's record there, and that starts with its first goroutine.
constexpr size_t kThreadInGoroutine = 6;
constexpr size_t kWordsSearched = 16;

constinit void* vdso_clock = nullptr;
constinit void* hooked_clock = nullptr;

std::span<const Elf64_Phdr> programs_segments() {
  return {reinterpret_cast<const Elf64_Phdr*>(getauxval(AT_PHDR)), getauxval(AT_PHNUM)};
}

// Null if it can't be told.
char* start_of(const Elf64_Phdr& segment) {
  const auto table = std::ranges::find(programs_segments(), PT_PHDR, &Elf64_Phdr::p_type);
  if (table == programs_segments().end()) return nullptr;
  return reinterpret_cast<char*>(getauxval(AT_PHDR) - table->p_vaddr + segment.p_vaddr);
}

// The size of the program's thread-local data, among which is the current goroutine.
size_t go_storage_bytes() {
  const auto storage = std::ranges::find(programs_segments(), PT_TLS, &Elf64_Phdr::p_type);
  if (storage == programs_segments().end() || !is_go_program()) return 0;
  return sys::round_up(storage->p_memsz, std::max<uint64_t>(storage->p_align, 8));
}

// 0 unless it can be read. The call reads the word before it looks at the operation.
uint64_t word_at(uint64_t address, size_t index) {
  constexpr int kNoOperation = -1;
  const uint64_t at = address + index * sizeof(uint64_t);
  const bool is_readable = address != 0 && at % sizeof(uint64_t) == 0 &&
                           sys::call(SYS_rt_sigprocmask, kNoOperation, at, 0, sizeof(uint64_t)) == -EINVAL;
  return is_readable ? *reinterpret_cast<const uint64_t*>(at) : 0;
}

}  // namespace

bool is_go_program() {
  // The type and the name of the note that holds Go's build id.
  constexpr std::string_view kNote("\4\0\0\0Go\0\0", 8);
  return std::ranges::any_of(programs_segments(), [&](const Elf64_Phdr& each) {
    return each.p_type == PT_NOTE && start_of(each) != nullptr &&
           std::string_view(start_of(each), each.p_filesz).find(kNote) != std::string_view::npos;
  });
}

void note_go_clock(void* in_vdso, void* hook) {
  vdso_clock = in_vdso;
  hooked_clock = hook;
}

void redirect_go_clock() {
  if (vdso_clock == nullptr) return;
  for (const Elf64_Phdr& segment : programs_segments()) {
    if (segment.p_type != PT_LOAD || (segment.p_flags & PF_W) == 0) continue;
    // The variable has no initial value, so it lies beyond what the file holds.
    const auto start = reinterpret_cast<uint64_t>(start_of(segment));
    std::replace(reinterpret_cast<void**>(sys::round_up(start + segment.p_filesz, sizeof(void*))),
                 reinterpret_cast<void**>(sys::round_up(start + segment.p_memsz, sizeof(void*))), vdso_clock,
                 hooked_clock);
  }
}

void renumber_go_thread(pid_t old_id, pid_t new_id) {
  const uint64_t* storage_end = nullptr;
  asm volatile("mov %%fs:0, %0" : "=r"(storage_end));
  const size_t words = go_storage_bytes() / sizeof(uint64_t);
  for (const uint64_t goroutine : std::span(storage_end - words, words)) {
    const uint64_t thread = word_at(goroutine, kThreadInGoroutine);
    if (thread == 0 || word_at(word_at(thread, 0), kThreadInGoroutine) != thread) continue;
    for (size_t index = 1; index < kWordsSearched; ++index) {
      if (word_at(thread, index) != static_cast<uint64_t>(old_id)) continue;
      reinterpret_cast<uint64_t*>(thread)[index] = new_id;
      return;
    }
  }
}

}  // namespace hkc::host
