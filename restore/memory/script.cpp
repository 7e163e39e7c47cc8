#include "restore/memory/script.h"

#include <sys/mman.h>

#include <cstring>

#include "src/base/error.h"
#include "src/sys/syscall.h"

extern "C" const char hkc_restorer_start[];
extern "C" const char hkc_restorer_end[];

namespace hkc::restore {
namespace {

using sys::kPageSize;

// The code's page comes first, then the stack, then the data.
constexpr uint64_t kDataOffset = kPageSize + (64 << 10);
constexpr uint64_t kFixedData = 16 << 10;

}  // namespace

void map_at(uint64_t start, uint64_t size, int protection, int flags, int fd, uint64_t offset) {
  void* wanted = reinterpret_cast<void*>(start);
  if (mmap(wanted, size, protection, flags | MAP_FIXED_NOREPLACE, fd, offset) != wanted) {
    fail(os_error("cannot map {} of the program's memory", format_bytes(size)));
  }
}

uint64_t Script::size_for(size_t steps, size_t data_bytes) {
  return sys::round_up(kDataOffset + kFixedData + steps * sizeof(Step) + data_bytes);
}

Script::Script(uint64_t start, uint64_t size) : start_(start), size_(size), used_(kDataOffset) {
  map_at(start, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS);
  auto* code = reinterpret_cast<void*>(start);
  std::memcpy(
      code, hkc_restorer_start,
      reinterpret_cast<uintptr_t>(hkc_restorer_end) - reinterpret_cast<uintptr_t>(hkc_restorer_start));
  if (mprotect(code, kPageSize, PROT_READ | PROT_EXEC) != 0) fail(os_error("cannot make memory executable"));
}

char* Script::store(std::string_view bytes) {
  if (bytes.size() > size_ - used_) fail(error("the restorer has no room for its data"));
  char* copy = reinterpret_cast<char*>(start_ + used_);
  bytes.copy(copy, bytes.size());
  used_ += sys::round_up(bytes.size(), 16);
  return copy;
}

void Script::in_order_to(std::string_view action) {
  const std::string line = action.empty() ? "" : fmt::format("hkc: the restart failed: cannot {}\n", action);
  complaint_ = {store(line), line.size()};
}

void Script::run(uint64_t entry, uint32_t flags, std::string_view values) {
  static_assert(sizeof(Step) == 72);
  call(-1);
  const char* steps = store({reinterpret_cast<const char*>(steps_.data()), steps_.size() * sizeof(Step)});
  const host::HandOver hand_over{host::kRecordsVersion, flags, start_, size_, store(values), values.size()};
  const Finish* finish = store_value(Finish{entry, store_value(hand_over), start_ + kDataOffset});
  reinterpret_cast<void (*)(const char*, const Finish*)>(start_)(steps, finish);
  __builtin_unreachable();
}

}  // namespace hkc::restore
