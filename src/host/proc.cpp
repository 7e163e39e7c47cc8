#include "src/host/proc.h"

#include <dirent.h>
#include <fcntl.h>

#include <cerrno>
#include <charconv>
#include <cstdio>

#include "src/base/fd_turns.h"
#include "src/host/own_threads.h"

namespace hkc::host {
namespace {

void skip_blanks(std::string_view& text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
}

std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view part = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(part.size() + 1, text.size()));
  return part;
}

// Returns how much was read, or minus an error number.
long fill(int fd, std::span<char> buffer) {
  size_t size = 0;
  while (size < buffer.size()) {
    const long got = raw(SYS_read, fd, buffer.data() + size, buffer.size() - size);
    if (got == 0) break;
    if (got < 0 && got != -EINTR) return got;
    size += std::max(got, 0L);
  }
  return size;
}

int open_raw(const char* path, int flags) {
  const auto open = [&] { return static_cast<int>(raw(SYS_openat, AT_FDCWD, path, flags | O_CLOEXEC)); };
  return on_own_thread() ? make_high(open) : open();
}

}  // namespace

RawFile::RawFile(const char* path, int flags) : fd_(open_raw(path, flags)) {}

RawFile::~RawFile() {
  if (fd_ >= 0) raw(SYS_close, fd_);
}

long read_proc(const char* path, Scratch<char>& text) {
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

std::string_view take_line(std::string_view& text) { return take_until(text, '\n'); }

std::string_view take_word(std::string_view& text) {
  skip_blanks(text);
  const std::string_view word = take_until(text, ' ');
  skip_blanks(text);
  return word;
}

uint64_t take_number(std::string_view& text, int base) {
  skip_blanks(text);
  uint64_t value = 0;
  const char* end = std::from_chars(text.data(), text.data() + text.size(), value, base).ptr;
  text.remove_prefix(std::min<size_t>(end - text.data() + 1, text.size()));
  return value;
}

std::string_view after(std::string_view text, std::string_view key) {
  const size_t at = text.find(key);
  if (at == std::string_view::npos) return {};
  text.remove_prefix(at + key.size());
  skip_blanks(text);
  return text;
}

uint64_t number_after(std::string_view text, std::string_view key, int base) {
  text = after(text, key);
  return take_number(text, base);
}

long list_threads(Scratch<pid_t>& tids) {
  const RawFile folder("/proc/self/task", O_DIRECTORY);
  if (!folder) return folder.get();
  alignas(dirent64) char buffer[4096];
  for (;;) {
    const long size = raw(SYS_getdents64, folder.get(), buffer, sizeof buffer);
    if (size <= 0) return tids.failed() ? -ENOMEM : size;
    for (long at = 0; at < size;) {
      const auto* entry = reinterpret_cast<const dirent64*>(buffer + at);
      std::string_view name = entry->d_name;
      if (const pid_t tid = take_number(name)) tids.push_back(tid);
      at += entry->d_reclen;
    }
  }
}

std::string_view read_thread_file(pid_t tid, const char* name, Scratch<char>& text) {
  char path[64];
  std::snprintf(path, sizeof path, "/proc/self/task/%d/%s", tid, name);
  read_proc(path, text);
  return text.bytes();
}

bool has_exited(std::string_view status) {
  const std::string_view state = after(status, "\nState:");
  return state.empty() || state[0] == 'Z' || state[0] == 'X';
}

}  // namespace hkc::host
