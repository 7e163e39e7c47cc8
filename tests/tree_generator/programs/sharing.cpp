// Scenes in which processes share descriptions, memory and locks, or must not.
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/tree_generator/programs/actor.h"
#include "tests/tree_generator/programs/scenes.h"

namespace random_tree {
namespace {

constexpr int kTurns = 3;
constexpr size_t kPage = 4096;

// Named, unlinked, or in memory.
int any_new_file() {
  const std::string name = new_name();
  const int kind = pick(3);
  note("in a file of kind " + std::to_string(kind));
  if (kind == 0) return must(memfd_create(name.c_str(), 0));
  const int fd = must(open(name.c_str(), O_RDWR | O_CREAT | O_EXCL, 0600));
  if (kind == 1) must(unlink(name.c_str()));
  return fd;
}

// Two processes write numbers in turn, and each flips a flag of the description.
int write_in_turn(const Arguments& arguments) {
  const auto [fd, own_cue, others_cue, first, unused, unused_too] = arguments;
  for (int number = first; number < 2 * kTurns; number += 2) {
    take(own_cue);
    expect_equal(lseek(fd, 0, SEEK_CUR), number * sizeof number, "the shared offset");
    expect_equal((fcntl(fd, F_GETFL) & O_NONBLOCK) != 0, first, "the shared flag");
    must(write(fd, &number, sizeof number));
    must(fcntl(fd, F_SETFL, first == 0 ? O_NONBLOCK : 0));
    give(others_cue);
    interlude();
  }
  return 0;
}

struct Shared {
  std::array<sem_t, 2> turns;
  pthread_mutex_t mutex;
  alignas(kPage) long count;
};

Shared* map_shared(int fd) {
  return static_cast<Shared*>(must(mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE,
                                        fd < 0 ? MAP_SHARED | MAP_ANONYMOUS : MAP_SHARED, fd, 0)));
}

// The other side is woken while the mutex is held, and so waits for that.
int count_in_turn(Shared& shared, int side, std::array<sem_t*, 2> turns) {
  for (int number = side; number < 2 * kTurns; number += 2) {
    must(sem_wait(turns[side]));
    expect_equal(pthread_mutex_lock(&shared.mutex), 0, "locking the shared mutex");
    must(sem_post(turns[1 - side]));
    coin() ? interlude() : step();
    expect_equal(shared.count++, number, "the shared count");
    expect_equal(pthread_mutex_unlock(&shared.mutex), 0, "unlocking the shared mutex");
  }
  return 0;
}

int map_and_count(const Arguments& arguments) {
  Shared& shared = *map_shared(arguments[0]);
  if (coin()) close(arguments[0]);
  return count_in_turn(shared, 1, {&shared.turns[0], &shared.turns[1]});
}

// As Python's multiprocessing makes them.
sem_t* unlinked_semaphore(unsigned value) {
  sem_t* semaphore = SEM_FAILED;
  for (int number = 0; semaphore == SEM_FAILED; ++number) {
    const std::string name =
        "/random-tree-" + std::to_string(mix(reinterpret_cast<uintptr_t>(&number)) + number);
    semaphore = sem_open(name.c_str(), O_CREAT | O_EXCL, 0600, value);
    expect(semaphore == SEM_FAILED ? errno == EEXIST : sem_unlink(name.c_str()) == 0, "a semaphore is made");
  }
  return semaphore;
}

// Pages that a fork leaves shared until one side changes them.
class Pages {
 public:
  Pages() : marks_(1 + pick(64)) {
    words_ = static_cast<uint64_t*>(must(
        mmap(nullptr, marks_.size() * kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)));
    for (size_t count = 0; count < marks_.size(); ++count) change_one();
  }
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;
  ~Pages() { munmap(words_, marks_.size() * kPage); }

  void advise(int advice) const { must(madvise(words_, marks_.size() * kPage, advice)); }
  void expect_zeros() { marks_.assign(marks_.size(), 0); }

  int change_and_check() {
    for (int round = 0; round < 2; ++round) {
      for (int count = pick(8); count > 0; --count) change_one();
      interlude();
      for (size_t word = 0; word < marks_.size() * kWords; ++word)
        expect_equal(words_[word], marks_[word / kWords] * (word + 1), "a word of private memory");
    }
    return 0;
  }

 private:
  static constexpr size_t kWords = kPage / sizeof(uint64_t);

  void change_one() {
    const size_t page = pick(marks_.size());
    uint64_t* const first = words_ + page * kWords;
    must(mprotect(first, kPage, PROT_READ | PROT_WRITE));
    marks_[page] = pick(4) == 0 ? 0 : pick(1 << 30);
    for (size_t word = 0; word < kWords; ++word) first[word] = marks_[page] * (page * kWords + word + 1);
    if (marks_[page] == 0 && coin()) must(madvise(first, kPage, MADV_DONTNEED));
    if (pick(8) == 0) must(mprotect(first, kPage, PROT_READ));
  }

  std::vector<uint64_t> marks_;
  uint64_t* words_ = nullptr;
};

enum LockKind { kWhole, kPosix, kOfDescription };

int set_lock(int fd, int kind, bool locks, bool waits) {
  if (kind == kWhole) return flock(fd, (locks ? LOCK_EX : LOCK_UN) | (waits ? 0 : LOCK_NB));
  struct flock range{.l_type = static_cast<short>(locks ? F_WRLCK : F_UNLCK), .l_start = 10, .l_len = 20};
  return fcntl(fd, kind == kPosix ? (waits ? F_SETLKW : F_SETLK) : (waits ? F_OFD_SETLKW : F_OFD_SETLK),
               &range);
}

int contend_for_lock(const Arguments& arguments) {
  const auto [fd, kind, holder, has_tried, unused, unused_too] = arguments;
  interlude();
  expect(set_lock(fd, kind, true, false) == -1 && errno == EAGAIN, "the lock is another's");
  if (struct flock range{.l_type = F_WRLCK}; kind == kPosix) {
    must(fcntl(fd, F_GETLK, &range));
    expect_equal(range.l_pid, holder, "the lock's holder");
    expect_equal(range.l_start + range.l_len, 30, "the lock's end");
  }
  give(has_tried);
  must(set_lock(fd, kind, true, true));
  expect_equal(lseek(fd, 0, SEEK_END), 1, "the size of the file that was locked");
  interlude();
  return 0;
}

}  // namespace

void shared_offset() {
  const int fd = any_new_file();
  const Cue own;
  const Cue childs;
  const pid_t child = start(write_in_turn, {fd, childs.reader, own.writer, 1});
  give(own.writer);
  write_in_turn({fd, own.reader, childs.writer, 0});
  expect_end(child);
  std::array<int, 2 * kTurns + 1> numbers{};
  expect_equal(pread(fd, numbers.data(), sizeof numbers, 0), sizeof numbers - sizeof(int), "the file's size");
  for (int number = 0; number < 2 * kTurns; ++number)
    expect_equal(numbers[number], number, "a number in the file");
  close(fd);
}

void shared_memory() {
  const int fd = pick(3) == 0 ? -1 : any_new_file();
  if (fd >= 0) must(ftruncate(fd, sizeof(Shared)));
  Shared& shared = *map_shared(fd);
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  const int mutex = pick(3);
  note("with a mutex of kind " + std::to_string(mutex));
  if (mutex == 1) pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_ERRORCHECK);
  if (mutex == 2) pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
  pthread_mutex_init(&shared.mutex, &attributes);
  const bool is_forked = fd < 0 || coin();
  const bool are_apart = is_forked && coin();
  std::array<sem_t*, 2> turns{};
  for (const int side : {0, 1}) {
    must(sem_init(&shared.turns[side], 1, 1 - side));
    turns[side] = are_apart ? unlinked_semaphore(1 - side) : &shared.turns[side];
  }
  const pid_t child =
      is_forked ? start_by_fork([&] { return count_in_turn(shared, 1, turns); }) : start(map_and_count, {fd});
  close(fd);
  count_in_turn(shared, 0, turns);
  expect_end(child);
  expect_equal(shared.count, 2 * kTurns, "the last count");
  if (are_apart) sem_close(turns[0]), sem_close(turns[1]);
  munmap(&shared, sizeof shared);
}

void private_memory() {
  Pages pages;
  const int advice =
      std::array{MADV_NORMAL, MADV_NORMAL, MADV_NORMAL, MADV_DONTFORK, MADV_WIPEONFORK}[pick(5)];
  note("with advice " + std::to_string(advice));
  pages.advise(advice);
  step();
  const pid_t child = start_by_fork([&] {
    if (advice == MADV_WIPEONFORK) pages.expect_zeros();
    return advice == MADV_DONTFORK ? Pages().change_and_check() : pages.change_and_check();
  });
  pages.change_and_check();
  expect_end(child);
}

void file_lock() {
  const std::string name = new_name();
  const int kind = pick(3);
  note("of kind " + std::to_string(kind));
  const int own = must(open(name.c_str(), O_RDWR | O_CREAT | O_EXCL, 0600));
  const int childs = must(open(name.c_str(), O_RDWR));
  if (coin()) must(unlink(name.c_str()));
  must(set_lock(own, kind, true, false));
  const Cue has_tried;
  const pid_t child = start(contend_for_lock, {childs, kind, getpid(), has_tried.writer});
  interlude();
  take(has_tried.reader);
  interlude();
  must(write(own, "+", 1));
  must(set_lock(own, kind, false, false));
  expect_end(child);
  close(own);
  close(childs);
}

}  // namespace random_tree
