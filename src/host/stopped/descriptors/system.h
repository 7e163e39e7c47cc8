// Small helpers that return strings and lists.
#pragma once

#include <sys/stat.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "src/base/error.h"
#include "src/base/file.h"
#include "src/sys/text.h"

namespace hkc::host::files {

// Not /proc/self, which is empty once the main thread has ended.
inline constexpr std::string_view kOwnProc = "/proc/thread-self";

// Stands in for fmt::format, which can throw and, in newer releases, calls malloc. It knows only "{}".
template <class... Args>
std::string compose(std::string_view pattern, const Args&... arguments) {
  std::string text(sys::format_into({}, pattern, {sys::TextArgument(arguments)...}), '\0');
  sys::format_into(text, pattern, {sys::TextArgument(arguments)...});
  return text;
}

// "can't `doing`", with errno as a number only, since strerror takes libc's locks.
Error failed_to(std::string_view doing);
// For ordinary code: adds the text of that number.
inline Error spelled_out(const Error& error) {
  return error.os_error == 0 ? error : with_os_error(error.what, error.os_error).advise(error.advice);
}

std::string path_of_fd(int fd);
// Empty on failure.
std::string read_link(const std::string& path);
std::string read_small_file(const std::string& path);
std::optional<std::vector<std::string>> names_in(const std::string& path);
std::optional<std::vector<int>> list_fds();

std::string parent_of(std::string_view path);
std::string_view name_of(std::string_view path);
// Whether `path` is `folder`, or anywhere below it.
bool lies_in(std::string_view path, std::string_view folder);
// `path` less the " (deleted)" that /proc appends.
std::string_view without_deleted(std::string_view path);
std::string boot_id();

// When the file or folder was made. 0 if its file system does not say.
int64_t born_ns(const std::string& path);
bool same_inode(const struct stat& a, const struct stat& b);
bool names_inode(const std::string& path, const struct stat& status);
// What poll() reports now.
int poll_now(int fd);
int unread_bytes(int fd);

std::vector<std::string_view> split(std::string_view text, std::string_view separators);

}  // namespace hkc::host::files
