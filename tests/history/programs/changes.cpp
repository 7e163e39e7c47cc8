#include "tests/history/programs/changes.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>

namespace hkc::test {
namespace {

using std::to_string;

constexpr size_t kMappedBytes = 16384;

// Does nothing in a run without hkc.
void call_hkc(const char* name) {
  if (void* function = dlsym(RTLD_DEFAULT, name)) reinterpret_cast<int (*)()>(function)();
}

}  // namespace

Changer::~Changer() {
  for (const Held& held : held_) {
    if (held.stream != nullptr) fclose(held.stream);
  }
}

std::string Changer::change(uint64_t seed, bool is_child) {
  random_.seed(seed);
  description_.clear();
  switch (pick(is_child ? 14 : 22)) {
    case 0 ... 3: write_once(); break;
    case 4: replace_file(); break;
    case 5 ... 8: change_name(); break;
    case 9 ... 10: change_folder(); break;
    case 11: change_attributes(); break;
    case 12: read_file(); break;
    case 13 ... 15: use_held_descriptor(); break;
    case 16 ... 17: use_stream(); break;
    case 18: use_mapping(); break;
    case 19 ... 20: share_with_others(); break;
    default: run_child();
  }
  return description_;
}

std::string Changer::folder() { return std::array{"a", "b", "c", "a/d", "b/d"}[pick(5)]; }

std::string Changer::file() {
  const std::string in = pick(3) != 0 ? "" : folder() + "/";
  return in + "f" + to_string(pick(in.empty() ? 5 : 2));
}

std::string Changer::data() {
  std::string bytes(1 + pick(pick(16) == 0 ? 100'000 : pick(2) == 0 ? 9000 : 100), '\0');
  uint64_t state = random_() ^ digest_;
  char* const first = bytes.data();
  for (size_t at = 0, size = bytes.size(); at < size; ++at) {
    state = state * 6364136223846793005 + 1442695040888963407;
    first[at] = static_cast<char>(state >> 56);
  }
  return bytes;
}

off_t Changer::offset() { return pick(4) == 0 ? 4096 * pick(3) : pick(pick(16) == 0 ? 200'000 : 12'000); }

long Changer::note(const std::string& call, long result) {
  see(result);
  description_ += call + " = " + to_string(result) + "; ";
  return result;
}

// A descriptor's number may differ under hkc, so it is not noted.
int Changer::open_file(const std::string& path, int flags) {
  const int fd = open(path.c_str(), flags, 0644);
  std::string call = "open " + path;
  for (const auto& [flag, name] : {std::pair(O_WRONLY, " WRONLY"),
                                   {O_RDWR, " RDWR"},
                                   {O_CREAT, " CREAT"},
                                   {O_EXCL, " EXCL"},
                                   {O_TRUNC, " TRUNC"},
                                   {O_APPEND, " APPEND"}}) {
    if ((flags & flag) != 0) call += name;
  }
  note(call, std::min(fd, 0));
  return fd;
}

void Changer::write_once() {
  const int flags = std::array{0, O_CREAT, O_CREAT | O_TRUNC, O_CREAT | O_EXCL, O_CREAT | O_APPEND}[pick(5)];
  const int access = pick(2) == 0 ? O_WRONLY : O_RDWR;
  const int fd = open_file(file(), flags | access);
  if (fd < 0) return;
  for (unsigned left = 1 + pick(3); left > 0; --left) use_descriptor(fd);
  close(fd);
}

void Changer::use_descriptor(int fd) {
  std::string bytes = data();
  const size_t size = bytes.size();
  const off_t at = offset();
  const std::string where = " at " + to_string(at);
  switch (pick(10)) {
    case 0 ... 2: note("write", write(fd, bytes.data(), size)); break;
    case 3 ... 4: note("pwrite" + where, pwrite(fd, bytes.data(), size, at)); break;
    case 5: {
      note("lseek", pick(2) == 0 ? lseek(fd, at, SEEK_SET) : lseek(fd, 0, SEEK_END));
      const std::array parts{iovec{bytes.data(), size / 2}, iovec{bytes.data(), size - size / 2}};
      note("writev", writev(fd, parts.data(), parts.size()));
      break;
    }
    case 6: note("ftruncate" + where, ftruncate(fd, at)); break;
    case 7: {
      const int mode = pick(2) == 0 ? 0 : FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE;
      note("fallocate " + to_string(mode) + where + " for " + to_string(size), fallocate(fd, mode, at, size));
      break;
    }
    case 8: note("dprintf", dprintf(fd, "%016lx\n", digest_)); break;
    default: {
      const int source = open("input", O_RDONLY);
      off_t to = at;
      pick(2) == 0 ? note("sendfile", sendfile(fd, source, nullptr, size))
                   : note("copy_file_range" + where, copy_file_range(source, nullptr, fd, &to, size, 0));
      close(source);
    }
  }
}

void Changer::use_held_descriptor() {
  const unsigned slot = pick(held_.size());
  int& fd = held_[slot].fd;
  description_ += "descriptor " + to_string(slot) + ": ";
  if (fd >= 0 && pick(5) == 0) {
    note("close", close(fd));
    fd = -1;
    return;
  }
  if (const int flags = O_RDWR | O_CREAT | (pick(3) == 0 ? O_APPEND : 0); fd < 0)
    fd = open_file(file(), flags);
  if (fd >= 0) use_descriptor(fd);
}

void Changer::use_stream() {
  const unsigned slot = pick(held_.size());
  FILE*& stream = held_[slot].stream;
  description_ += "stream " + to_string(slot) + ": ";
  const std::string path = file();
  const char* mode = std::array{"w", "w+", "r+", "r+", "a", "a+"}[pick(6)];
  if (const bool reopens = stream != nullptr; pick(6) == 0 || !reopens) {
    stream = reopens ? freopen(path.c_str(), mode, stream) : fopen(path.c_str(), mode);
    if (note((reopens ? "freopen " : "fopen ") + path + " " + mode, stream != nullptr ? 0 : -1) != 0) return;
  }
  if (const off_t at = offset(); pick(3) == 0) note("fseek to " + to_string(at), fseek(stream, at, SEEK_SET));
  const std::string bytes = data();
  note("fwrite", fwrite(bytes.data(), 1, bytes.size(), stream));
  if (pick(3) == 0) note("fflush", fflush(stream));
  if (pick(4) != 0) return;
  note("fclose", fclose(stream));
  stream = nullptr;
}

void Changer::use_mapping() {
  const unsigned slot = pick(held_.size());
  Held& held = held_[slot];
  description_ += "mapping " + to_string(slot) + ": ";
  if (held.mapping == nullptr) {
    held.mapped_fd = open_file(file(), O_RDWR);
    if (held.mapped_fd < 0) return;
    const int protection = pick(3) == 0 ? PROT_READ : PROT_READ | PROT_WRITE;
    held.mapping = static_cast<char*>(mmap(nullptr, kMappedBytes, protection, MAP_SHARED, held.mapped_fd, 0));
    note("mmap " + to_string(protection), held.mapping == MAP_FAILED ? -1 : 0);
    if (protection == PROT_READ)
      note("mprotect", mprotect(held.mapping, kMappedBytes, PROT_READ | PROT_WRITE));
  }
  struct stat status{};
  fstat(held.mapped_fd, &status);
  const size_t end = std::min<size_t>(status.st_size, kMappedBytes);
  const size_t at = end == 0 ? 0 : pick(end);
  note("store at " + to_string(at), data().copy(held.mapping + at, end - at));
  if (pick(2) != 0) return;
  note("munmap", munmap(held.mapping, kMappedBytes));
  close(held.mapped_fd);
  held.mapping = nullptr;
}

void Changer::replace_file() {
  std::string draft = "draftXXXXXX";
  const int fd = mkstemp(draft.data());
  use_descriptor(fd);
  close(fd);
  const std::string path = file();
  if (note("rename mkstemp's to " + path, rename(draft.c_str(), path.c_str())) != 0) unlink(draft.c_str());
}

void Changer::change_name() {
  const std::string from = file();
  const std::string to = file();
  const std::string both = from + " " + to;
  switch (pick(8)) {
    case 0: note("unlink " + from, unlink(from.c_str())); break;
    case 1: note("remove " + from, remove(from.c_str())); break;
    case 2 ... 4: note("rename " + both, rename(from.c_str(), to.c_str())); break;
    case 5:
      note("exchange " + both, renameat2(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), RENAME_EXCHANGE));
      break;
    case 6: note("link " + both, link(from.c_str(), to.c_str())); break;
    default: note("symlink " + both, symlink(from.c_str(), to.c_str()));
  }
}

void Changer::change_folder() {
  const std::string from = folder();
  const std::string to = folder();
  switch (pick(4)) {
    case 0: note("mkdir " + from, mkdir(from.c_str(), 0755)); break;
    case 1: {
      const int inside = open(from.c_str(), O_PATH | O_DIRECTORY);
      for (const char* name : {"f0", "f1"}) note("unlinkat " + from + " " + name, unlinkat(inside, name, 0));
      close(inside);
      note("rmdir " + from, rmdir(from.c_str()));
      break;
    }
    default: note("rename " + from + " " + to, rename(from.c_str(), to.c_str()));
  }
}

void Changer::change_attributes() {
  const bool is_folder = pick(3) == 0;
  const std::string path = is_folder ? folder() : file();
  const mode_t mode = (is_folder ? 0700 : 0600) | pick(0100);
  const off_t size = offset();
  switch (pick(4)) {
    case 0: note("truncate " + path + " to " + to_string(size), truncate(path.c_str(), size)); break;
    case 1: note("utimensat " + path, utimensat(AT_FDCWD, path.c_str(), nullptr, 0)); break;
    default: note("chmod " + path, chmod(path.c_str(), mode));
  }
}

void Changer::read_file() {
  const int fd = open_file(file(), O_RDONLY);
  std::array<long, 512> words{};
  for (ssize_t got = 0; (got = read(fd, words.data(), sizeof(words))) > 0; see(got)) {
    for (const long word : words) see(word);
  }
  close(fd);
}

// The second writer appends to the same log, and has files of its own in these folders.
void Changer::share_with_others() {
  switch (pick(4)) {
    case 0: {
      // The folder outlives an undo if the other's file is in it, so this may fail the second time.
      const std::string path = "made" + to_string(pick(2));
      mkdir(path.c_str(), 0755);
      const int fd = open_file(path + "/own", O_WRONLY | O_CREAT);
      use_descriptor(fd);
      close(fd);
      break;
    }
    case 1:
      if (note("rename nest0 nest1", rename("nest0", "nest1")) != 0)
        note("and back", rename("nest1", "nest0"));
      break;
    default: {
      FILE* log = fopen("shared.log", "a");
      fprintf(log, "job %u\n", ++lines_);
      note("append line " + to_string(lines_) + " to shared.log", fclose(log));
    }
  }
}

// An image holds no children, so there must be no checkpoint while one runs.
void Changer::run_child() {
  const uint64_t seed = random_();
  const bool spawns = pick(2) == 0;
  call_hkc("hkc_hold");
  pid_t child = 0;
  if (spawns) {
    std::array<std::string, 3> words{"/proc/self/exe", "--child", to_string(seed)};
    const std::array<char*, 4> argv{words[0].data(), words[1].data(), words[2].data(), nullptr};
    posix_spawn(&child, argv[0], nullptr, nullptr, argv.data(), environ);
  } else if (child = fork(); child == 0) {
    for (uint64_t more = 0; more < 3; ++more)
      dprintf(STDOUT_FILENO, "  forked: %s\n", change(seed + more, true).c_str());
    _exit(static_cast<int>(digest_ >> 57));
  }
  int status = -1;
  TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
  call_hkc("hkc_release");
  note("the child above", status);
}

}  // namespace hkc::test
