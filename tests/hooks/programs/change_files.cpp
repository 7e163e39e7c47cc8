// Changes files in each way that libc and libstdc++ offer. Every way has a folder of its own, with the files
// "old" and "other" and the folder "empty".
//
// It makes those in its working directory, and then reads a line before it changes them. With an argument it
// does only one part: "prepare" or "change".
#include <aio.h>
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <unistd.h>
#include <utime.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <cwchar>
#include <filesystem>
#include <fstream>

namespace {

namespace fs = std::filesystem;

constexpr long kPage = 4096;
constexpr long kSize = 3 * kPage;
char text[] = "new";
const iovec kPieces[] = {{text, 1}, {text + 1, 2}};
const timeval kTimes[2] = {{1000, 0}, {1000, 0}};
const timespec kExactTimes[2] = {{1000, 0}, {1000, 0}};
// The compiler can't know it, so a fortified open() becomes __open_2().
volatile int emptying = O_WRONLY | O_TRUNC;

int old() { return open("old", O_RDWR); }
int other() { return open("other", O_RDONLY); }
int here() { return open(".", O_RDONLY); }
bool put(int fd) { return write(fd, text, 3) == 3; }
bool put(FILE* file) { return file != nullptr && fputs(text, file) >= 0 && fclose(file) == 0; }

// A descriptor that has written past the old end, so that the recorder may think that it knows all.
int past_the_end() {
  const int fd = old();
  return lseek(fd, 0, SEEK_END) == kSize && put(fd) && put(fd) ? fd : -1;
}

char* map(int protection, long size = kSize) {
  return static_cast<char*>(mmap(nullptr, size, protection, MAP_SHARED, old(), 0));
}
bool store(void* place) { return *static_cast<char*>(place) = '!', true; }

// Whatever its name, the file is then called "new".
bool make_unique(bool (*make)(char*)) {
  char name[] = "tmpXXXXXX";
  return make(name) && std::strstr(name, "XXXXXX") == nullptr && rename(name, "new") == 0;
}

bool write_by_aio(int (*submit)(aiocb*)) {
  aiocb request{.aio_fildes = old(), .aio_lio_opcode = LIO_WRITE, .aio_buf = text, .aio_nbytes = 3};
  const aiocb* list[] = {&request};
  if (submit(&request) != 0) return false;
  while (aio_error(&request) == EINPROGRESS) aio_suspend(list, 1, nullptr);
  return aio_return(&request) == 3;
}

bool write_by_kernel_aio() {
  aio_context_t context = 0;
  if (syscall(SYS_io_setup, 1, &context) != 0) return put(old());
  iocb request{.aio_lio_opcode = IOCB_CMD_PWRITE,
               .aio_fildes = static_cast<uint32_t>(old()),
               .aio_buf = reinterpret_cast<uintptr_t>(text),
               .aio_nbytes = 3};
  iocb* list[] = {&request};
  io_event done{};
  return syscall(SYS_io_submit, context, 1, list) == 1 &&
         syscall(SYS_io_getevents, context, 1, 1, &done, 0) == 1 && syscall(SYS_io_destroy, context) == 0;
}

// Some file systems lack some calls. The file must change all the same.
bool or_else_write(bool done) { return done || put(old()); }

struct Way {
  const char* name;
  bool (*change)();
};

#define WAY(name, ...) {#name, []() -> bool { return __VA_ARGS__; }}
#define STEPS(name, ...) {#name, []() -> bool { __VA_ARGS__; }}

// clang-format off
const Way kWays[] = {
    WAY(open, put(open("new", O_WRONLY | O_CREAT | O_EXCL, 0644))),
    WAY(open64, open64("old", O_WRONLY | O_TRUNC) >= 0),
    WAY(open_fortified, open("old", emptying) >= 0),
    WAY(openat, put(openat(here(), "old", O_WRONLY | O_APPEND))),
    WAY(openat_fortified, openat64(here(), "old", emptying) >= 0),
    WAY(creat, put(creat("old", 0644))),
    WAY(mkstemp, make_unique([](char* name) { return put(mkstemp(name)); })),
    WAY(mkostemps, make_unique([](char* name) { return put(mkostemps(name, 0, O_APPEND)); })),
    WAY(mkdtemp, make_unique([](char* name) { return mkdtemp(name) == name; })),
    STEPS(mkstemp_refused, char name[] = "XXXXX"; return mkstemp(name) == -1 && errno == EINVAL && put(old())),

    WAY(fopen_w, put(fopen("old", "w"))),
    WAY(fopen_a, put(fopen64("old", "a"))),
    WAY(fopen_update, put(fopen("old", "rb+"))),
    WAY(fopen_new, put(fopen("new", "wxe"))),
    WAY(fdopen, put(fdopen(old(), "r+"))),
    WAY(freopen, put(freopen("old", "w", fopen("other", "r")))),
    WAY(freopen_same, put(freopen(nullptr, "w", fopen("old", "r")))),
    STEPS(fseek, FILE* file = fdopen(past_the_end(), "r+"); return fseek(file, 0, SEEK_SET) == 0 && put(file)),
    STEPS(fputws, FILE* file = fopen("old", "r+"); return fputws(L"new", file) >= 0 && fclose(file) == 0),
    WAY(dprintf, dprintf(old(), "%*d", 2000, 1) == 2000),

    WAY(write, put(old())),
    WAY(pwrite, pwrite(old(), text, 3, kPage - 1) == 3),
    WAY(writev, writev(old(), kPieces, 2) == 3),
    WAY(pwritev, pwritev(old(), kPieces, 2, kPage) == 3),
    WAY(pwritev2, or_else_write(pwritev2(old(), kPieces, 2, 0, RWF_APPEND) == 3)),
    WAY(sendfile, sendfile(old(), other(), nullptr, kPage) == kPage),
    STEPS(copy_file_range, off64_t at = kPage; return or_else_write(copy_file_range(other(), nullptr, old(), &at, 9, 0) == 9)),
    STEPS(splice, int ends[2]; return pipe(ends) == 0 && put(ends[1]) && splice(ends[0], nullptr, old(), nullptr, 3, 0) == 3),
    WAY(aio_write, write_by_aio(aio_write)),
    WAY(lio_listio, write_by_aio([](aiocb* request) { return lio_listio(LIO_WAIT, &request, 1, nullptr); })),
    WAY(io_submit, write_by_kernel_aio()),

    WAY(truncate, truncate("old", 5) == 0),
    WAY(ftruncate, ftruncate64(old(), 2 * kSize) == 0),
    WAY(posix_fallocate, posix_fallocate(old(), 0, 2 * kSize) == 0),
    WAY(punch_hole, or_else_write(fallocate(old(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, kPage, kPage) == 0)),
    WAY(collapse, or_else_write(fallocate(old(), FALLOC_FL_COLLAPSE_RANGE, 0, kPage) == 0)),

    STEPS(lseek, const int fd = past_the_end(); return lseek(fd, 1, SEEK_SET) == 1 && put(fd)),
    STEPS(dup, const int fd = past_the_end(); const int copy = dup(fd); return put(fd) && lseek(copy, 1, SEEK_SET) == 1 && put(fd)),
    STEPS(dup2, const int fd = open("/dev/null", O_WRONLY); return put(fd) && dup2(old(), fd) == fd && put(fd)),
    STEPS(f_dupfd, const int file = old(); const int fd = open("/dev/null", O_WRONLY);
          return put(fd) && close(fd) == 0 && fcntl(file, F_DUPFD, fd) == fd && put(fd)),
    STEPS(f_setfl, const int fd = open("old", O_WRONLY | O_APPEND);
          return lseek(fd, 0, SEEK_SET) == 0 && put(fd) && fcntl(fd, F_SETFL, 0) == 0 && pwrite(fd, text, 3, 0) == 3),

    WAY(mmap, store(map(PROT_READ | PROT_WRITE) + kPage)),
    STEPS(mprotect, char* page = map(PROT_READ) + kPage; return mprotect(page, kPage, PROT_READ | PROT_WRITE) == 0 && store(page)),
    WAY(mremap, store(static_cast<char*>(mremap(map(PROT_READ | PROT_WRITE, kPage), kPage, kSize, MREMAP_MAYMOVE)) + kSize - 1)),

    WAY(chmod, chmod("old", 0600) == 0),
    WAY(fchmod, fchmod(old(), 0600) == 0),
    WAY(fchmodat, fchmodat(here(), "empty", 0700, 0) == 0),
    WAY(utime, utime("old", nullptr) == 0),
    WAY(utimes, utimes("old", kTimes) == 0),
    WAY(futimes, futimes(old(), kTimes) == 0),
    WAY(futimens, futimens(old(), kExactTimes) == 0),
    WAY(utimensat, utimensat(here(), "old", kExactTimes, 0) == 0),

    WAY(mkdir, mkdir("new", 0755) == 0),
    WAY(mkdirat, mkdirat(here(), "new", 0755) == 0),
    WAY(mkfifo, mkfifo("new", 0644) == 0),
    WAY(mknod, mknod("new", S_IFREG | 0644, 0) == 0),
    WAY(symlink, symlink("old", "new") == 0 && put(open("new", O_WRONLY))),
    WAY(symlinkat, symlinkat("missing", here(), "new") == 0 && put(open("new", O_WRONLY | O_CREAT, 0644))),
    WAY(link, link("old", "new") == 0 && put(open("new", O_WRONLY))),
    WAY(linkat, linkat(here(), "old", here(), "new", 0) == 0),
    STEPS(bind, const sockaddr_un name{AF_UNIX, "new"};
          return bind(socket(AF_UNIX, SOCK_STREAM, 0), reinterpret_cast<const sockaddr*>(&name), sizeof name) == 0),
    WAY(unlink, unlink("old") == 0),
    WAY(unlinkat, unlinkat(here(), "empty", AT_REMOVEDIR) == 0),
    WAY(rmdir, rmdir("empty") == 0),
    WAY(remove, remove("old") == 0 && remove("empty") == 0),
    WAY(rename, rename("old", "other") == 0),
    WAY(renameat, renameat(here(), "empty", here(), "new") == 0),
    WAY(renameat2, or_else_write(renameat2(AT_FDCWD, "old", AT_FDCWD, "other", RENAME_EXCHANGE) == 0)),

    WAY(syscall_open, syscall(SYS_openat, AT_FDCWD, "old", O_WRONLY | O_TRUNC) >= 0),
    WAY(syscall_write, syscall(SYS_write, old(), text, 3) == 3),
    WAY(syscall_rename, syscall(SYS_renameat2, AT_FDCWD, "old", AT_FDCWD, "new", 0) == 0),

    WAY(ofstream, (std::ofstream("old") << text << std::flush).good()),
    WAY(fstream, (std::fstream("old").seekp(kPage) << std::string(2 * kSize, '!') << std::flush).good()),
    WAY(copy_file, fs::copy_file("other", "old", fs::copy_options::overwrite_existing)),
    WAY(create_directories, fs::create_directories("new/a/b")),
    WAY(remove_all, fs::remove_all("empty") + fs::remove_all("old") == 2),
    STEPS(resize_file, fs::resize_file("old", 1); return true),
    STEPS(permissions, fs::permissions("old", fs::perms::owner_read); return true),
};
// clang-format on

void prepare(const fs::path& folder) {
  fs::create_directories(folder / "empty");
  std::ofstream(folder / "old") << std::string(kPage, 'a') << std::string(kPage, 'b')
                                << std::string(kPage, 'c');
  std::ofstream(folder / "other") << std::string(kSize, 'o');
  const timeval long_ago[2] = {{1, 0}, {1, 0}};
  for (const char* name : {"old", "other"}) utimes((folder / name).c_str(), long_ago);
}

}  // namespace

int main(int count, char** arguments) {
  const std::string_view part = count > 1 ? arguments[1] : "";
  if (part != "change") {
    for (const Way& way : kWays) prepare(way.name);
  }
  if (part == "prepare") return 0;
  fputs("result 0\n", stderr);
  if (part.empty() && getchar() == EOF) return 0;
  int failures = 0;
  for (const Way& way : kWays) {
    if (chdir(way.name) == 0 && way.change() && chdir("..") == 0) continue;
    perror(way.name);
    ++failures;
    break;
  }
  fprintf(stderr, "result %d\n", failures);
  while (part.empty() && getchar() != EOF) {
  }
  return failures;
}
