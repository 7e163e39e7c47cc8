#include "src/ids/locks/glibc.h"

#include <link.h>
#include <pthread.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <string_view>

namespace hkc::ids {
namespace {

using namespace std::string_view_literals;

// Before version 2.34, the last three have code and data of their own.
constexpr std::array kGlibcNames = {"ld-linux-x86-64.so"sv, "libc.so"sv, "libpthread.so"sv, "librt.so"sv,
                                    "libanl.so"sv};
constinit std::array<const Elf64_Ehdr*, kGlibcNames.size()> glibc_objects{};

// Calls `visit` with the bytes of each segment of this type that has these flags.
template <class Visit>
void for_each_segment(const Elf64_Ehdr* object, uint32_t type, uint32_t flags, const Visit& visit) {
  if (object == nullptr || std::memcmp(object->e_ident, ELFMAG, SELFMAG) != 0) return;
  char* base = const_cast<char*>(reinterpret_cast<const char*>(object));
  for (const Elf64_Phdr& segment :
       std::span(reinterpret_cast<const Elf64_Phdr*>(base + object->e_phoff), object->e_phnum)) {
    if (segment.p_type == type && (segment.p_flags & flags) == flags)
      visit(std::span(base + segment.p_vaddr, segment.p_memsz));
  }
}

bool lies_in(std::span<const char> bytes, const char* address) {
  return address >= bytes.data() && address < bytes.data() + bytes.size();
}

// The code around `address`, from one entry of the unwinder's index to the next. Empty if there is none.
std::string_view function_at(const Elf64_Ehdr* object, const char* address) {
  struct Entry {
    int32_t start;  // From the index.
    int32_t description;
  };
  // The version, and the encodings that linkers use: relative and plain words of 32 bits.
  constexpr std::string_view kUsualIndex = "\x01\x1b\x03\x3b";
  std::span<const char> code;
  for_each_segment(object, PT_LOAD, PF_R | PF_X, [&](std::span<char> bytes) {
    if (lies_in(bytes, address)) code = bytes;
  });
  std::string_view function;
  for_each_segment(code.empty() ? nullptr : object, PT_GNU_EH_FRAME, PF_R, [&](std::span<char> index) {
    if (!std::string_view(index.data(), index.size()).starts_with(kUsualIndex)) return;
    const auto* words = reinterpret_cast<const uint32_t*>(index.data());
    const std::span entries(reinterpret_cast<const Entry*>(words + 3), words[2]);
    const auto next = std::ranges::upper_bound(entries, address - index.data(), {}, &Entry::start);
    if (next == entries.begin()) return;
    function = {index.data() + next[-1].start,
                next != entries.end() ? index.data() + next->start : code.data() + code.size()};
  });
  return function;
}

bool renumber(int& word, std::span<const IdChange> threads) {
  const auto thread = std::ranges::find(threads, word, &IdChange::old_id);
  if (thread != threads.end()) word = thread->new_id;
  return thread != threads.end();
}

// These have no symbols, and their places differ between versions. But a lock that is held has a strict form,
// and glibc's data holds nothing of the program's.
bool is_held(const __pthread_mutex_s& mutex) {
  constexpr int kFlagsForElision = 256 | 512;
  return (mutex.__lock == 1 || mutex.__lock == 2) && mutex.__count >= 1 && mutex.__count <= UINT16_MAX &&
         mutex.__nusers == 1 && (mutex.__kind & ~kFlagsForElision) == PTHREAD_MUTEX_RECURSIVE &&
         mutex.__spins == 0 && mutex.__list.__prev == nullptr && mutex.__list.__next == nullptr;
}

bool is_held(const __pthread_rwlock_arch_t& lock) {
  constexpr unsigned kWriterHasIt = 3;
  constexpr unsigned kHasWaiters = 2;
  return (lock.__readers & kWriterHasIt) == kWriterHasIt && lock.__readers <= UINT16_MAX &&
         (lock.__wrphase_futex & ~kHasWaiters) == 1 && (lock.__writers_futex & ~kHasWaiters) == 1 &&
         lock.__pad3 == 0 && lock.__pad4 == 0 && lock.__shared == 0 && lock.__pad2 == 0;
}

void renumber_locks(std::span<char> data, std::span<const IdChange> threads) {
  for (size_t at = -reinterpret_cast<uintptr_t>(data.data()) % alignof(pthread_mutex_t);
       at + sizeof(pthread_mutex_t) <= data.size(); at += alignof(pthread_mutex_t)) {
    auto& mutex = reinterpret_cast<pthread_mutex_t*>(&data[at])->__data;
    if (is_held(mutex) && renumber(mutex.__owner, threads)) continue;
    auto& lock = reinterpret_cast<pthread_rwlock_t*>(&data[at])->__data;
    if (at + sizeof lock <= data.size() && is_held(lock)) renumber(lock.__cur_writer, threads);
  }
}

// It is the one variable that timer_create() loads and that holds a thread's id.
int* find_timer_thread(const Elf64_Ehdr* object, std::span<const IdChange> threads) {
  constexpr std::string_view kNamesTheCall = "\xb8\xde\0\0\0"sv;  // mov $SYS_timer_create, %eax
  constexpr size_t kLoadSize = 6;                                 // mov OFFSET(%rip), REGISTER
  int* found = nullptr;
  const auto look_in = [&](std::string_view function) {
    for (; function.size() >= kLoadSize; function.remove_prefix(1)) {
      if (function[0] != '\x8b' || (function[1] & 0xc7) != 5) continue;
      int32_t offset = 0;
      std::memcpy(&offset, &function[2], sizeof offset);
      char* variable = const_cast<char*>(function.data()) + kLoadSize + offset;
      for_each_segment(object, PT_LOAD, PF_W, [&](std::span<char> data) {
        auto* word = reinterpret_cast<int*>(variable);
        if (lies_in(data, variable) && reinterpret_cast<uintptr_t>(word) % sizeof(int) == 0 &&
            std::ranges::count(threads, *word, &IdChange::old_id) != 0)
          found = word;
      });
    }
  };
  for_each_segment(object, PT_LOAD, PF_R | PF_X, [&](std::span<char> bytes) {
    const std::string_view code(bytes.data(), bytes.size());
    for (size_t at = 0; (at = code.find(kNamesTheCall, at)) != std::string_view::npos; ++at)
      look_in(function_at(object, &code[at]));
  });
  return found;
}

}  // namespace

void find_glibc() {
  for (const link_map* object = _r_debug.r_map; object != nullptr; object = object->l_next) {
    std::string_view name = object->l_name;
    name.remove_prefix(name.rfind('/') + 1);
    for (size_t index = 0; index < kGlibcNames.size(); ++index) {
      if (name.starts_with(kGlibcNames[index]))
        glibc_objects[index] = reinterpret_cast<const Elf64_Ehdr*>(object->l_addr);
    }
  }
}

bool reads_own_id(uintptr_t address) {
  constexpr std::string_view kOperand = "\x25\xd0\x02\0\0"sv;  // The end of %fs:0x2d0.
  return std::ranges::any_of(glibc_objects, [&](const Elf64_Ehdr* object) {
    return function_at(object, reinterpret_cast<const char*>(address)).find(kOperand) !=
           std::string_view::npos;
  });
}

void renumber_glibc(std::span<const IdChange> threads) {
  for (const Elf64_Ehdr* object : glibc_objects) {
    for_each_segment(object, PT_LOAD, PF_W, [&](std::span<char> data) { renumber_locks(data, threads); });
    if (int* helper = find_timer_thread(object, threads)) renumber(*helper, threads);
  }
}

}  // namespace hkc::ids
