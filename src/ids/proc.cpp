#include "src/ids/proc.h"

#include <fcntl.h>
#include <sys/signalfd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>

#include "src/ids/program.h"
#include "src/sys/syscall.h"
#include "src/sys/text.h"

namespace hkc::ids {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kDigits = "0123456789";
constexpr size_t kNowhere = std::string_view::npos;

// 0 unless the whole of `text` is an id.
pid_t id_in(std::string_view text) {
  pid_t id = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), id);
  return error == std::errc() && end == text.end() && id > 0 && text[0] != '0' ? id : 0;
}

// Text that is edited where it lies.
class TextInPlace {
 public:
  TextInPlace(const Numbering& ids, std::span<char> room, size_t size)
      : ids_(ids), room_(room), size_(size) {}

  std::string_view view() const { return {room_.data(), size_}; }
  bool has_changed() const { return has_changed_; }

  // Translates the id from `at` to `end`, if that is one and there is room. Returns where it then ends.
  size_t translate(size_t at, size_t end, Direction direction) {
    const pid_t id = id_in(view().substr(at, end - at));
    const pid_t other = id != 0 ? (ids_.*direction)(id) : 0;
    const sys::TextArgument digits(other);
    const size_t new_end = at + digits.view().size();
    if (other == id || size_ - end + new_end > room_.size()) return end;
    std::memmove(room_.data() + new_end, room_.data() + end, size_ - end);
    digits.view().copy(&room_[at], new_end - at);
    size_ = size_ - end + new_end;
    has_changed_ = true;
    return new_end;
  }

  // The same for the word at `at`, which ends at one of `ends`. One that a short read has cut stays.
  size_t translate_word(size_t at, std::string_view ends, Direction direction = &Numbering::seen) {
    const size_t end = view().find_first_of(ends, at);
    return end == kNowhere ? size_ : translate(at, end, direction);
  }

 private:
  const Numbering& ids_;
  std::span<char> room_;
  size_t size_;
  bool has_changed_ = false;
};

// How far a path has come on its way to /proc/PID/task/TID.
enum class Place : uint8_t { root, proc, process, threads, elsewhere };

Place step_to(Place from, std::string_view name) {
  if (name.empty() || name == ".") return from;
  if (from == Place::root && name == "proc") return Place::proc;
  if (from == Place::proc && (name == "self" || id_in(name) != 0)) return Place::process;
  return from == Place::process && name == "task" ? Place::threads : Place::elsewhere;
}

using ShortPath = std::array<char, 64>;

std::string_view path_of(int fd, ShortPath& room) {
  const auto link = fd == AT_FDCWD ? sys::FixedText<48>("/proc/thread-self/cwd")
                                   : sys::FixedText<48>("/proc/thread-self/fd/{}", fd);
  return {room.data(),
          static_cast<size_t>(std::max(sys::call(SYS_readlink, link.c_str(), room.data(), room.size()), 0L))};
}

Place place_of(int folder) {
  ShortPath room;
  std::string_view path = path_of(folder, room);
  Place place = path.starts_with('/') ? Place::root : Place::elsewhere;
  while (!path.empty()) {
    const std::string_view name = path.substr(0, path.find('/'));
    place = step_to(place, name);
    path.remove_prefix(std::min(path.size(), name.size() + 1));
  }
  return place;
}

[[gnu::noinline]] const char* program_behind_relative(int folder, std::string_view path) {
  ShortPath room;
  return program_behind(sys::FixedText<128>("{}/{}", path_of(folder, room), path).view());
}

// This spares nearly every relative path the question of where it starts.
bool may_change(const Numbering& ids, Direction direction, std::string_view path) {
  for (size_t at = 0; at < path.size();) {
    const std::string_view name = path.substr(at, path.find('/', at) - at);
    if (const pid_t id = id_in(name); (ids.*direction)(id) != id) return true;
    at += name.size() + 1;
  }
  return false;
}

// "PID (NAME) STATE PARENT GROUP SESSION TERMINAL FOREGROUND ...", where the name may hold anything.
void show_stat(TextInPlace& text) {
  text.translate_word(0, " ");
  size_t at = text.view().rfind(") ");
  if (at == kNowhere) return;
  ++at;
  for (const Direction show :
       std::initializer_list<Direction>{nullptr, &Numbering::seen, &Numbering::seen_group,
                                        &Numbering::seen_session, nullptr, &Numbering::seen_group}) {
    if (at >= text.view().size()) return;
    at = show != nullptr ? text.translate_word(at + 1, " ", show) : text.view().find(' ', at + 1);
  }
}

void show_status(TextInPlace& text) {
  const auto show = [&](std::string_view label, Direction direction) {
    if (const size_t at = text.view().find(label); at != kNowhere)
      text.translate_word(at + label.size(), "\t\n", direction);
  };
  for (const std::string_view label :
       {"\nTgid:\t"sv, "\nPid:\t"sv, "\nPPid:\t"sv, "\nTracerPid:\t"sv, "\nNStgid:\t"sv, "\nNSpid:\t"sv})
    show(label, &Numbering::seen);
  show("\nNSpgid:\t", &Numbering::seen_group);
  show("\nNSsid:\t", &Numbering::seen_session);
}

// A pidfd's lines are those of "status". A lock's is "lock: 1: POSIX ADVISORY WRITE PID ...".
void show_descriptor(TextInPlace& text) {
  show_status(text);
  for (size_t at = 0; (at = text.view().find("\nlock:\t", at)) != kNowhere;) {
    for (int word = 0; word < 4; ++word) at = text.view().find_first_not_of(' ', text.view().find(' ', at));
    if (at != kNowhere) at = text.translate_word(at, " ");
  }
}

void show_children(TextInPlace& text) {
  for (size_t at = 0; at < text.view().size();) at = text.translate_word(at, " ") + 1;
}

void show_signals(int fd, std::span<char> records) {
  ShortPath room;
  for (size_t at = 0; at < records.size(); at += sizeof(signalfd_siginfo)) {
    signalfd_siginfo record;
    std::memcpy(&record, &records[at], sizeof record);
    if (record.ssi_signo == 0 || record.ssi_signo >= NSIG || record.ssi_errno != 0) return;
    const uint32_t seen = as_seen(static_cast<pid_t>(record.ssi_pid));
    if (seen == record.ssi_pid || !has_sender(static_cast<int>(record.ssi_signo), record.ssi_code)) continue;
    if (path_of(fd, room) != "anon_inode:[signalfd]") return;
    std::memcpy(&records[at + offsetof(signalfd_siginfo, ssi_pid)], &seen, sizeof seen);
  }
}

}  // namespace

std::string_view translate_path(const Numbering& ids, Direction direction, int folder, std::string_view path,
                                std::span<char> room) {
  if (path.size() >= room.size() || !may_change(ids, direction, path)) return {};
  TextInPlace text(ids, room.first(room.size() - 1), path.copy(room.data(), path.size()));
  Place place = path.starts_with('/') ? Place::root : place_of(folder);
  for (size_t at = 0; at < text.view().size() && place != Place::elsewhere;) {
    size_t end = std::min(text.view().find('/', at), text.view().size());
    if (place == Place::proc || place == Place::threads) end = text.translate(at, end, direction);
    place = step_to(place, text.view().substr(at, end - at));
    at = end + 1;
  }
  room[text.view().size()] = '\0';
  return text.has_changed() ? text.view() : std::string_view();
}

const char* real_path(int folder, const char* path, std::span<char> room) {
  if (path == nullptr || !are_virtual()) return path;
  if (!translate_path(numbering(), &Numbering::real, folder, path, room).empty()) path = room.data();
  const std::string_view text = path;
  const bool may_be_link = !text.starts_with('/') && (text == "exe" || text.ends_with("/exe"));
  const char* program = may_be_link ? program_behind_relative(folder, text) : program_behind(text);
  return program != nullptr ? program : path;
}

size_t show_ids_in(int fd, std::span<char> room, size_t size) {
  if (size % sizeof(signalfd_siginfo) == 0) show_signals(fd, room.first(size));
  TextInPlace text(numbering(), room, size);
  // The look of the text comes first, since asking what the file is takes a system call.
  const std::string_view start = text.view().substr(0, 16);
  const std::string_view after_id = start.substr(std::min(start.size(), start.find_first_not_of(kDigits)));
  const bool starts_with_id = after_id.size() < start.size() && after_id.starts_with(' ');
  const bool is_list = starts_with_id && text.view().ends_with(' ');
  const bool has_labels = start.starts_with("Name:\t") || start.starts_with("pos:\t");
  if (!has_labels && !(starts_with_id && after_id.starts_with(" (")) && !is_list) return size;
  ShortPath path_room;
  const std::string_view path = path_of(fd, path_room);
  if (!path.starts_with("/proc/")) return size;
  if (path.ends_with("/stat")) show_stat(text);
  if (path.ends_with("/status")) show_status(text);
  if (path.ends_with("/children")) show_children(text);
  if (path.find("/fdinfo/") != kNowhere) show_descriptor(text);
  return text.view().size();
}

}  // namespace hkc::ids
