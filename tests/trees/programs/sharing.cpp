// What processes have in common.
#include <fcntl.h>
#include <poll.h>
#include <semaphore.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include <csignal>
#include <cstdint>
#include <cstring>
#include <random>
#include <string>
#include <vector>

#include "tests/trees/programs/shape.h"

namespace shape {
namespace {

void put(int fd, std::string_view text) {
  CHECK(write(fd, text.data(), text.size()) == static_cast<ssize_t>(text.size()));
}

std::string take(int fd, size_t most) {
  std::string text(most, '\0');
  const ssize_t size = read(fd, text.data(), most);
  CHECK(size >= 0);
  return text.substr(0, size);
}

template <class T>
T* shared(int fd) {
  CHECK(fd < 0 || ftruncate(fd, 4096) == 0);
  void* page = mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0);
  CHECK(page != MAP_FAILED);
  if (fd >= 0) close(fd);
  return static_cast<T*>(page);
}

SHAPE(offsets) {
  const int file = open("together", O_RDWR | O_CREAT | O_TRUNC, 0600);
  put(file, "one ");
  const pid_t child = start([&] {
    const int apart = open("together", O_RDONLY);
    CHECK(dup2(file, 40) == 40 && close(file) == 0 && mkdir("below", 0700) == 0 && chdir("below") == 0);
    umask(0123);
    wait_for_the_test();
    put(40, "two ");
    CHECK(take(apart, 64) == "one two " && access("../together", F_OK) == 0 && umask(0) == 0123);
    CHECK(fcntl(file, F_GETFD) < 0 && fcntl(40, F_SETFL, O_NONBLOCK) == 0);
  });
  meet_the_test(1);
  expect_success(child);
  put(file, "three");
  CHECK((fcntl(file, F_GETFL) & O_NONBLOCK) != 0 && fcntl(40, F_GETFD) < 0);
  CHECK(take(open("together", O_RDONLY), 64) == "one two three");
}

SHAPE(channels) {
  int bytes[2];
  int packets[2];
  CHECK(pipe(bytes) == 0 && socketpair(AF_UNIX, SOCK_SEQPACKET, 0, packets) == 0);
  const int counter = eventfd(5, 0);
  const std::string many(200'000, 'x');
  const pid_t writer = start([&] {
    put(packets[1], "first");
    put(packets[1], "second");
    arrive();
    put(bytes[1], many);  // It waits in here, on a full pipe.
    CHECK(take(packets[1], 64) == "back" && eventfd_write(counter, 2) == 0);
  });
  close(bytes[1]);
  close(packets[1]);
  put(packets[0], "back");
  meet_the_test(1);
  std::string all;
  for (std::string piece; !(piece = take(bytes[0], 65'536)).empty();) all += piece;
  expect_success(writer);
  eventfd_t count = 0;
  CHECK(all == many && eventfd_read(counter, &count) == 0 && count == 7);
  CHECK(take(packets[0], 64) == "first" && take(packets[0], 64) == "second" && take(packets[0], 64).empty());
}

SHAPE(memory) {
  const std::string name = "/hkc-shape-" + std::to_string(std::random_device()());
  const int unlinked = shm_open(name.c_str(), O_RDWR | O_CREAT | O_EXCL, 0600);
  CHECK(shm_unlink(name.c_str()) == 0);
  sem_t* const turn = sem_open(name.c_str(), O_CREAT | O_EXCL, 0600, 0);
  CHECK(turn != SEM_FAILED && sem_unlink(name.c_str()) == 0);
  const std::vector<int*> words{shared<int>(-1), shared<int>(memfd_create("shape", 0)), shared<int>(unlinked),
                                shared<int>(open("mapped", O_RDWR | O_CREAT, 0600))};
  for (int* word : words) *word = 1;
  const pid_t child = start([&] {
    arrive();
    CHECK(sem_wait(turn) == 0);
    for (int* word : words) *word *= 10;
  });
  meet_the_test(1);
  for (int* word : words) *word += 1;
  CHECK(sem_post(turn) == 0);
  expect_success(child);
  for (const int* word : words) CHECK(*word == 20);
}

SHAPE(locks) {
  struct flock range{.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = 10, .l_len = 5, .l_pid = 0};
  int release[2];
  CHECK(pipe(release) == 0);
  const pid_t holder = start([&] {
    CHECK(fcntl(open("ranges", O_RDWR | O_CREAT, 0600), F_SETLK, &range) == 0);
    CHECK(flock(open("whole", O_RDWR | O_CREAT, 0600), LOCK_EX) == 0);
    arrive();
    take(release[0], 1);
  });
  meet_the_test(1);
  const int ranges = open("ranges", O_RDWR);
  const int whole = open("whole", O_RDWR);
  struct flock found = range;
  CHECK(fcntl(ranges, F_GETLK, &found) == 0 && found.l_type == F_WRLCK && found.l_pid == holder);
  CHECK(flock(whole, LOCK_EX | LOCK_NB) != 0);
  put(release[1], "+");
  expect_success(holder);
  CHECK(fcntl(ranges, F_SETLK, &range) == 0 && flock(whole, LOCK_EX | LOCK_NB) == 0);
}

bool description_names(int fd, const std::string& label, pid_t pid) {
  char text[1024] = {};
  CHECK(read(open(("/proc/self/fdinfo/" + std::to_string(fd)).c_str(), O_RDONLY), text, sizeof text - 1) > 0);
  const char* found = strstr(text, label.c_str());
  return found != nullptr && strtol(found + label.size(), nullptr, 10) == pid;
}

// The lock's taker has closed it, and is not the root.
SHAPE(owners) {
  const pid_t taker = start([] {
    const int whole = open("whole", O_RDWR | O_CREAT, 0600);
    CHECK(flock(whole, LOCK_EX) == 0);
    const pid_t holder = start([&] {
      const auto own = static_cast<int>(syscall(SYS_pidfd_open, getpid(), 0));
      wait_for_the_test();
      CHECK(description_names(own, "Pid:", getpid()));
      CHECK(description_names(whole, "WRITE", getpid()) || description_names(whole, "WRITE", getppid()));
    });
    close(whole);
    arrive();
    expect_success(holder);
  });
  meet_the_test(2);
  expect_success(taker);
}

SHAPE(events) {
  int wire[2];
  CHECK(pipe(wire) == 0);
  const pid_t child = start([&] {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGUSR2);
    sigprocmask(SIG_BLOCK, &signals, nullptr);
    const int incoming = signalfd(-1, &signals, 0);
    const int watcher = epoll_create1(0);
    for (const int fd : {incoming, wire[0]}) {
      epoll_event event{.events = EPOLLIN, .data = {.fd = fd}};
      CHECK(epoll_ctl(watcher, EPOLL_CTL_ADD, fd, &event) == 0);
    }
    CHECK(kill(getpid(), SIGUSR2) == 0);
    wait_for_the_test();
    epoll_event event{};
    signalfd_siginfo info{};
    CHECK(read(incoming, &info, sizeof info) > 0 && info.ssi_signo == SIGUSR2);
    CHECK(epoll_wait(watcher, &event, 1, -1) == 1 && event.data.fd == wire[0]);
  });
  meet_the_test(1);
  put(wire[1], "+");
  expect_success(child);
}

SHAPE(strange_sockets) {
  const pid_t child = start([] {
    const sockaddr_un address{AF_UNIX, "outside"};
    CHECK(connect(socket(AF_UNIX, SOCK_STREAM, 0), reinterpret_cast<const sockaddr*>(&address),
                  sizeof address) == 0);
    CHECK(socket(AF_NETLINK, SOCK_DGRAM, 0) >= 0);
    wait_for_the_test();
  });
  meet_the_test(1);
  expect_success(child);
}

// 16 MiB that don't compress, in five processes.
SHAPE(forked_pages) {
  std::mt19937_64 random(1);
  std::vector<uint64_t> words(2 << 20);
  uint64_t sum = 0;
  for (uint64_t& word : words) sum += word = random();
  const auto has_sum = [&](uint64_t expected) {
    for (const uint64_t word : words) expected -= word;
    return expected == 0;
  };
  std::vector<pid_t> children;
  for (size_t index = 1; index <= 4; ++index) {
    children.push_back(start([&] {
      words[index * 100'000] += index;
      wait_for_the_test();
      CHECK(has_sum(sum + index));
    }));
  }
  words[7] += 100;
  meet_the_test(4);
  for (const pid_t child : children) expect_success(child);
  CHECK(has_sum(sum + 100));
}

}  // namespace
}  // namespace shape
