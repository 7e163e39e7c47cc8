// Small wrappers of system calls. All but the last group are safe while threads are stopped, which here and
// in the rest of this folder means under a ScratchHeap.
#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "src/base/error.h"
#include "src/base/file.h"

namespace hkc::host::files {

// Not /proc/self, which is empty once the main thread has ended.
inline constexpr std::string_view kOwnProc = "/proc/thread-self";

// "can't `doing`", with errno as a number only: strerror takes libc's locks. spelled_out() adds its text.
Error failed_to(std::string_view doing);
Error spelled_out(const Error& error);

std::string path_of_fd(int fd);
// Empty on failure.
std::string read_link(const std::string& path);
std::string read_small_file(const std::string& path);
std::optional<std::vector<std::string>> names_in(const std::string& path);
std::optional<std::vector<int>> list_fds();

std::string parent_of(std::string_view path);
std::string_view name_of(std::string_view path);
// `path` less the " (deleted)" that /proc appends.
std::string_view without_deleted(std::string_view path);
std::string boot_id();

bool same_inode(const struct stat& a, const struct stat& b);
bool names_inode(const std::string& path, const struct stat& status);
// What poll() reports now.
int poll_now(int fd);
int unread_bytes(int fd);

std::vector<std::string_view> split(std::string_view text, std::string_view separators);

// For hkc-restart. These fail() with "can't `doing`: strerror".
long must(long result, std::string_view doing);
Fd must_open(int fd, std::string_view doing);
Fd duplicate(int fd);

}  // namespace hkc::host::files
