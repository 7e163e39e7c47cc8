#include "src/sys/proc.h"

#include <cerrno>

#include "src/sys/io.h"
#include "src/sys/text.h"

namespace hkc::sys {
namespace {

// Returns how much was read, or minus an error number.
long fill(int fd, std::span<char> buffer) {
  size_t size = 0;
  while (size < buffer.size()) {
    const long got = call(SYS_read, fd, buffer.data() + size, buffer.size() - size);
    if (got == 0) break;
    if (got < 0 && got != -EINTR) return got;
    size += std::max(got, 0L);
  }
  return size;
}

}  // namespace

long read_proc(const char* path, MappedVector<char>& text) {
  text.clear();
  for (size_t wanted = kPageSize;; wanted = 8 * text.capacity()) {
    if (!text.reserve(wanted)) return -ENOMEM;
    const RawFile file(path);
    if (!file) return file.get();
    const long size = fill(file.get(), {text.data(), text.capacity()});
    if (size < 0) return size;
    if (static_cast<size_t>(size) == text.capacity()) continue;
    text.resize(size);
    return 0;
  }
}

std::string_view read_proc(const char* path, std::span<char> buffer) {
  const RawFile file(path);
  return {buffer.data(), static_cast<size_t>(file ? std::max(fill(file.get(), buffer), 0L) : 0)};
}

long list_threads(MappedVector<pid_t>& tids) {
  const long result =
      for_each_name("/proc/self/task", [&](std::string_view name) { tids.push_back(to_number(name)); });
  return tids.failed() ? -ENOMEM : result;
}

std::string_view read_thread_file(pid_t tid, const char* name, MappedVector<char>& text) {
  read_proc(FixedText<64>("/proc/self/task/{}/{}", tid, name).c_str(), text);
  return text.bytes();
}

bool has_exited(std::string_view status) {
  const std::string_view state = after(status, "\nState:");
  return state.empty() || state[0] == 'Z' || state[0] == 'X';
}

}  // namespace hkc::sys
