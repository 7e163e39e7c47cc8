// Descriptors that watch files, or name processes.
#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <string>
#include <thread>

#include "tests/trees/programs/shape.h"

namespace shape {
namespace {

constexpr long kPidfdSendSignal = 424;
constexpr long kPidfdOpen = 434;
constexpr auto kByPidfd = static_cast<idtype_t>(3);

void touch(const char* path) { CHECK(close(open(path, O_WRONLY | O_CREAT, 0600)) == 0); }

bool is_readable(int fd) {
  pollfd one{fd, POLLIN, 0};
  return poll(&one, 1, 0) == 1;
}

// As "WATCH:MASK:NAME ".
std::string events_in(const char* bytes, ssize_t size) {
  std::string text;
  for (ssize_t at = 0; at < size;) {
    const auto* event = reinterpret_cast<const inotify_event*>(bytes + at);
    text += std::to_string(event->wd) + ":" + std::to_string(event->mask) + ":" +
            (event->len != 0 ? event->name : "") + " ";
    at += static_cast<ssize_t>(sizeof *event + event->len);
  }
  return text;
}

// One read().
std::string read_events(int fd, size_t room = 4096) {
  alignas(inotify_event) std::array<char, 4096> bytes{};
  return events_in(bytes.data(), read(fd, bytes.data(), room));
}

void watch_files(void (*wait)()) {
  CHECK(mkdir("old", 0700) == 0 && symlink("old", "link") == 0);
  touch("file");
  const int fd = inotify_init1(IN_NONBLOCK);
  CHECK(inotify_add_watch(fd, ".", IN_OPEN) == 1 && inotify_rm_watch(fd, 1) == 0);
  read_events(fd);
  CHECK(inotify_add_watch(fd, "link", IN_CREATE) == 2 &&
        inotify_add_watch(fd, "file", IN_ATTRIB | IN_ONESHOT) == 3);
  CHECK(inotify_add_watch(fd, "link", IN_MOVE_SELF | IN_DONT_FOLLOW) == 4);
  CHECK(inotify_add_watch(fd, ".", IN_DELETE_SELF) == 5 && inotify_rm_watch(fd, 5) == 0);
  CHECK(rename("old", "new") == 0);
  touch("new/a");
  touch("new/b");
  const int set = epoll_create1(0);
  epoll_event event{EPOLLIN, {}};
  CHECK(epoll_ctl(set, EPOLL_CTL_ADD, fd, &event) == 0);
  // One that is watched where no hook sees it.
  const int raw = inotify_init1(IN_NONBLOCK);
  long number = SYS_inotify_add_watch;
  CHECK(mkdir("raw", 0700) == 0);
  asm volatile("syscall" : "+a"(number) : "D"(raw), "S"("raw"), "d"(IN_CREATE) : "rcx", "r11", "memory");
  CHECK(number == 1);
  wait();

  touch("new/c");
  int size = 0;
  CHECK(epoll_wait(set, &event, 1, 0) == 1 && ioctl(fd, FIONREAD, &size) == 0 && size == 16 + 3 * 32);
  CHECK(read_events(fd, 40) == "5:32768: " && read_events(fd, 16).empty() && errno == EINVAL);
  alignas(inotify_event) std::array<char, 128> bytes{};
  CHECK(is_readable(fd) && events_in(bytes.data(), syscall(SYS_read, fd, bytes.data(), 32)) == "2:256:a ");
  const iovec whole{bytes.data(), bytes.size()};
  CHECK(events_in(bytes.data(), readv(fd, &whole, 1)) == "2:256:b 2:256:c " && !is_readable(fd));
  CHECK(chmod("file", 0644) == 0 && chmod("file", 0600) == 0 && rename("link", "moved") == 0);
  CHECK(read_events(fd) == "3:4: 3:32768: 4:2048: " && inotify_add_watch(fd, ".", IN_DELETE_SELF) == 6);
  touch("raw/d");
  CHECK(read_events(raw) == "1:256:d ");
}

SHAPE(inotify) {
  watch_files([] { meet_the_test(0); });
}

SHAPE(inotify_in_child) {
  const pid_t child = start([] { watch_files(wait_for_the_test); });
  meet_the_test(1);
  expect_success(child);
}

// Events come while a checkpoint holds the reader still, in the middle of its read.
SHAPE(inotify_stream) {
  CHECK(mkdir("busy", 0700) == 0);
  const int fd = inotify_init();
  CHECK(inotify_add_watch(fd, "busy", IN_CREATE) == 1);
  std::atomic<int> seen = 0;
  std::atomic<bool> is_over = false;
  std::thread reader([&] {
    for (std::string text; (text = read_events(fd, 32)) != "1:256:end "; ++seen)
      CHECK(text == "1:256:" + std::to_string(seen) + " ");
  });
  std::thread writer([&] {
    for (int made = 0; !is_over; usleep(200)) {
      for (; made < seen + 20; ++made) {
        const std::string name = "busy/" + std::to_string(made);
        touch(name.c_str());
        CHECK(unlink(name.c_str()) == 0);
      }
    }
    touch("busy/end");
  });
  meet_the_test(0);
  is_over = true;
  writer.join();
  reader.join();
}

int pidfd_of(pid_t pid, int flags = 0) {
  const long fd = syscall(kPidfdOpen, pid, flags);
  CHECK(fd >= 0);
  return static_cast<int>(fd);
}

int proc_file(pid_t pid, const char* name) {
  const int fd = open(("/proc/" + std::to_string(pid) + "/" + name).c_str(), O_RDONLY);
  CHECK(fd >= 0);
  return fd;
}

std::string first_line(int fd) {
  std::array<char, 64> text{};
  return pread(fd, text.data(), text.size() - 1, 0) < 0 ? strerror(errno) : text.data();
}

pid_t start_named(const char* name, const std::function<void()>& body) {
  return start([&] {
    CHECK(pthread_setname_np(pthread_self(), name) == 0);
    body();
  });
}

SHAPE(own_pidfd) {
  const int own = pidfd_of(getpid());
  const pid_t child = start([] {});
  const int gone = pidfd_of(child);
  const int gone_too = pidfd_of(child);
  const int gone_file = proc_file(child, "comm");
  expect_success(child);
  static volatile sig_atomic_t caught = 0;
  signal(SIGUSR2, [](int) { caught = 1; });
  meet_the_test(0);
  CHECK(!is_readable(own) && syscall(kPidfdSendSignal, own, SIGUSR2, nullptr, 0) == 0);
  while (caught == 0) usleep(1000);
  CHECK(is_readable(gone) && syscall(kPidfdSendSignal, gone, 0, nullptr, 0) == -1 && errno == ESRCH);
  struct stat one{};
  struct stat other{};
  CHECK(fstat(gone, &one) == 0 && fstat(gone_too, &other) == 0 && one.st_ino == other.st_ino);
  CHECK(first_line(gone_file) == strerror(ESRCH) && wait(nullptr) == -1 && fcntl(own, F_GETFD) == FD_CLOEXEC);
}

// Before Linux 6.9 there is no pidfd of a thread.
SHAPE(own_thread) {
  std::atomic<pid_t> id = 0;
  std::atomic<bool> is_over = false;
  std::thread other([&] {
    CHECK(pthread_setname_np(pthread_self(), "other") == 0);
    for (id = static_cast<pid_t>(syscall(SYS_gettid)); !is_over;) usleep(10'000);
  });
  while (id == 0) usleep(1000);
  const auto pidfd = static_cast<int>(syscall(kPidfdOpen, id.load(), O_EXCL));
  const int file = proc_file(getpid(), ("task/" + std::to_string(id) + "/comm").c_str());
  meet_the_test(0);
  CHECK(first_line(file) == "other\n" && !is_readable(pidfd));
  is_over = true;
  other.join();
  pollfd ended{pidfd, POLLIN, 0};
  CHECK(pidfd < 0 || poll(&ended, 1, 60'000) == 1);
}

SHAPE(peer_credentials) {
  const sockaddr_un address{AF_UNIX, "socket"};
  const auto* place = reinterpret_cast<const sockaddr*>(&address);
  const int listener = socket(AF_UNIX, SOCK_STREAM, 0);
  CHECK(bind(listener, place, sizeof address) == 0 && listen(listener, 1) == 0);
  const pid_t client = start([&] {
    CHECK(connect(socket(AF_UNIX, SOCK_STREAM, 0), place, sizeof address) == 0);
    wait_for_the_test();
  });
  const int fd = accept(listener, nullptr, nullptr);
  meet_the_test(1);
  ucred peer{};
  socklen_t size = sizeof peer;
  CHECK(getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.pid == client);
  expect_success(client);
}

SHAPE(monitor) {
  const pid_t root = getpid();
  const pid_t worker = start_named("worker", [] {
    arrive();
    pause();
  });
  const pid_t zombie = start_named("zombie", [] { _exit(7); });
  siginfo_t info{};
  CHECK(waitid(P_PID, zombie, &info, WEXITED | WNOWAIT) == 0);
  const int of_worker = pidfd_of(worker, O_NONBLOCK);
  const int copy = dup(of_worker);
  const int of_zombie = pidfd_of(zombie);
  const int set = epoll_create1(0);
  epoll_event event{EPOLLIN, {.u64 = 42}};
  CHECK(epoll_ctl(set, EPOLL_CTL_ADD, of_worker, &event) == 0);
  const pid_t monitor = start([&] {
    const std::array files{proc_file(root, "comm"), proc_file(worker, "comm"), proc_file(zombie, "comm")};
    const int folder = proc_file(worker, "");
    wait_for_the_test();
    CHECK(first_line(files[0]) == "tree_shapes\n" && first_line(files[1]) == "worker\n");
    CHECK(first_line(files[2]) == "zombie\n" && first_line(openat(folder, "comm", O_RDONLY)) == "worker\n");
    CHECK(epoll_wait(set, &event, 1, 0) == 0 && syscall(kPidfdSendSignal, copy, SIGKILL, nullptr, 0) == 0);
  });
  meet_the_test(2);
  expect_success(monitor);
  CHECK(epoll_wait(set, &event, 1, -1) == 1 && event.data.u64 == 42 &&
        (fcntl(copy, F_GETFL) & O_NONBLOCK) != 0);
  CHECK(waitid(kByPidfd, copy, &info, WEXITED) == 0 && info.si_pid == worker && info.si_status == SIGKILL);
  CHECK(is_readable(of_zombie) && waitid(kByPidfd, of_zombie, &info, WEXITED) == 0 && info.si_status == 7);
}

}  // namespace
}  // namespace shape
