#include "src/jobs/invocation.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <span>

#include "src/base/bytes.h"
#include "src/base/codec.h"
#include "src/base/file.h"
#include "src/base/process/launcher.h"

namespace hkc::jobs {
namespace {

using Words = std::vector<std::string>;

constexpr std::string_view kInvocationSubject = "the record of the job's command";

std::string hash_words(std::span<const std::string> words) {
  std::string all;
  for (const std::string& word : words) all += word + '\0';
  return hash_bytes(all).hex();
}

// Every process of the job has it in its environment.
Words shortened(const Words& command) {
  constexpr size_t kMostBytes = 8 << 10;
  size_t bytes = 0;
  const auto rest = std::ranges::find_if(
      command, [&](const std::string& word) { return (bytes += word.size() + 1) > kMostBytes; });
  Words kept(command.begin(), rest);
  if (rest != command.end()) kept.push_back("..." + hash_words({rest, command.end()}));
  return kept;
}

bool is_named_like_a_script(std::string_view word) {
  constexpr std::array kExtensions{".py", ".sh", ".bash", ".R", ".jl", ".pl", ".rb", ".lua", ".js", ".m"};
  return std::ranges::any_of(kExtensions, [&](const char* each) { return word.ends_with(each); });
}

std::string quote_word(const std::string& word) {
  constexpr std::string_view kSpecial = " \t\n'\"\\$&|;<>()*?#`";
  return word.empty() || word.find_first_of(kSpecial) != std::string::npos ? "'" + word + "'" : word;
}

// Whether `now` is `before`, or what one of the moves since then has made of it.
bool is_same_word(const std::string& before, const std::string& now, const Invocation& saved,
                  const Claimant& claimant) {
  const auto explains = [&](const Move& move) { return move.apply_in_word(before) == now; };
  if (before == now || std::ranges::any_of(claimant.maps, explains)) return true;
  const std::optional<Move> move = find_move(saved.place, claimant.invocation.place.image_folder);
  return move && explains(*move);
}

}  // namespace

// A linker puts the build id, which is a hash of the whole program, near the start.
std::optional<ProgramStamp> ProgramStamp::of(const std::string& path) {
  constexpr off_t kMostBytes = 1 << 20;
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  const Result<Fd> file = open_file(path, O_RDONLY | O_NONBLOCK);
  std::string bytes(std::min(status.st_size, kMostBytes), '\0');
  if (!file || read(file->get(), bytes.data(), bytes.size()) != std::ssize(bytes)) return std::nullopt;
  std::error_code ignored;
  return ProgramStamp{std::filesystem::absolute(path, ignored).lexically_normal(),
                      hash_bytes(bytes.data(), bytes.size(), status.st_size)};
}

std::string input_path() {
  struct stat status{};
  if (fstat(STDIN_FILENO, &status) != 0 || S_ISCHR(status.st_mode) || status.st_nlink == 0) return "";
  std::error_code ignored;
  const std::string path = std::filesystem::read_symlink("/proc/self/fd/0", ignored);
  return path.starts_with('/') ? path : "";
}

Invocation Invocation::of(const Words& command, const std::string& program, const std::string& image_folder) {
  constexpr size_t kMostPrograms = 4;
  std::error_code ignored;
  Invocation invocation{shortened(command), input_path(), this_place(image_folder),
                        std::filesystem::absolute(program, ignored).lexically_normal()};
  if (launcher_place() && invocation.input->empty()) invocation.input.reset();
  invocation.add_program(program);
  for (const std::string& word : command) {
    if (is_named_like_a_script(word) && invocation.programs.size() < kMostPrograms)
      invocation.add_program(word);
  }
  return invocation;
}

void Invocation::add_program(const std::string& path) {
  const std::optional<ProgramStamp> stamp = ProgramStamp::of(path);
  if (stamp && std::ranges::count(programs, stamp->contents, &ProgramStamp::contents) == 0)
    programs.push_back(*stamp);
}

std::optional<Invocation> Invocation::from_text(const std::string& text) {
  if (text.empty()) return std::nullopt;
  return decode<Invocation>(from_hex(text), kInvocationSubject);
}

std::string Invocation::to_text() const { return to_hex(encode(*this)); }

std::string Invocation::digest() const {
  Words words = command;
  words.push_back(input.value_or(""));
  return hash_words(words);
}

std::string Invocation::describe() const {
  std::string text;
  for (const std::string& word : command) text += (text.empty() ? "" : " ") + quote_word(word);
  return input.value_or("").empty() ? text : text + " <" + quote_word(*input);
}

Claimant Claimant::from_text(const std::string& text) {
  return decode<Claimant>(from_hex(text), kInvocationSubject);
}

std::string Claimant::to_text() const { return to_hex(encode(*this)); }

bool Claimant::has_command_of(const Invocation& saved) const {
  const Words& now = invocation.command;
  if (!name_is_given) return true;
  if (now.size() != saved.command.size()) return false;
  for (size_t i = 0; i < now.size(); ++i) {
    if (i == 0 && is_same_word(saved.program, invocation.program, saved, *this)) continue;
    if (!is_same_word(saved.command[i], now[i], saved, *this)) return false;
  }
  return true;
}

bool Claimant::has_input_of(const Invocation& saved) const {
  return !saved.input || !invocation.input || is_same_word(*saved.input, *invocation.input, saved, *this);
}

// An interpreter puts words in front of the command, and a program such as env takes some away. Otherwise a
// script may have run the saved program by exec.
bool Claimant::may_have_started(const Words& arguments) const {
  const auto starts_like = [&](const Words& words, const Words& other) {
    return other.empty() ? words.end() : std::ranges::find(words, other[0]);
  };
  const auto is_command = [&](const Words& saved, const Words& now) {
    Claimant part = *this;
    part.invocation.command = shortened(now);
    return part.has_command_of({.command = shortened(saved)});
  };
  const Words& now = invocation.command;
  if (const auto own = starts_like(arguments, now); own != arguments.end())
    return is_command({own, arguments.end()}, now);
  if (const auto own = starts_like(now, arguments); own != now.end())
    return is_command(arguments, {own, now.end()});
  return true;
}

std::vector<std::string> changed_programs(const Invocation& saved, const std::string& image_folder) {
  const std::optional<Move> move = find_move(saved.place, image_folder);
  std::vector<std::string> changed;
  for (const ProgramStamp& before : saved.programs) {
    const std::optional<ProgramStamp> now = ProgramStamp::of(move ? move->apply(before.path) : before.path);
    if (now && now->contents != before.contents) changed.push_back(now->path);
  }
  return changed;
}

}  // namespace hkc::jobs
