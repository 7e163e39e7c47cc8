// System V objects. Their keys come from the working directory, which no other test has.
#include <sys/mman.h>
#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/shm.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <string>

#include "tests/trees/programs/shape.h"

namespace shape {
namespace {

constexpr size_t kPage = 4096;

char* attach(int id, int flags = 0) {
  void* start = shmat(id, nullptr, flags);
  CHECK(start != MAP_FAILED);
  return static_cast<char*>(start);
}

void operate(int set, uint16_t number, int16_t change, int16_t flags = 0) {
  sembuf operation{number, change, flags};
  CHECK(semop(set, &operation, 1) == 0);
}

struct Letter {
  long type;
  std::array<char, 8> text;
};

SHAPE(system_v) {
  const key_t key = ftok(".", 1);
  const int named = shmget(key, 3 * kPage + 5, IPC_CREAT | IPC_EXCL | 0640);
  char* split = attach(named);
  const char* view = attach(named, SHM_RDONLY);
  split[0] = 'a';
  split[3 * kPage] = 'b';
  CHECK(munmap(split + kPage, kPage) == 0 && mprotect(split, kPage, PROT_READ) == 0);
  const int detached = shmget(IPC_PRIVATE, 64 << 20, 0600);
  char* briefly = attach(detached);
  briefly[5 << 20] = 'c';
  const int marked = shmget(IPC_PRIVATE, kPage, 0600);
  char* last = attach(marked);
  *last = 'd';
  CHECK(shmdt(briefly) == 0 && shmctl(marked, IPC_RMID, nullptr) == 0);
  const int set = semget(key, 2, IPC_CREAT | 0600);
  CHECK(semctl(set, 1, SETVAL, 9) == 0);
  operate(set, 0, 3);
  const int queue = msgget(key, IPC_CREAT | 0600);
  for (const Letter& letter : {Letter{2, {"two"}}, Letter{1, {"one"}}})
    CHECK(msgsnd(queue, &letter, 4, 0) == 0);
  meet_the_test(0);

  shmid_ds memory{};
  CHECK(shmget(key, 0, 0) == named && shmctl(named, IPC_STAT, &memory) == 0);
  CHECK(memory.shm_segsz == 3 * kPage + 5 && (memory.shm_perm.mode & 0777) == 0640);
  CHECK(view[0] == 'a' && view[3 * kPage] == 'b' && view[2 * kPage] == 0);
  split[2 * kPage] = 'e';
  CHECK(view[2 * kPage] == 'e' && attach(detached)[5 << 20] == 'c' && attach(marked)[0] == 'd' &&
        *last == 'd');
  CHECK(shmctl(marked, IPC_STAT, &memory) == 0 && (memory.shm_perm.mode & SHM_DEST) != 0);
  CHECK(shmdt(view) == 0 && shmdt(split) == 0);
  semid_ds semaphores{};
  CHECK(semget(key, 0, 0) == set && semctl(set, 0, IPC_STAT, &semaphores) == 0 && semaphores.sem_otime != 0);
  CHECK(semctl(set, 0, GETVAL) == 3 && semctl(set, 1, GETVAL) == 9);
  Letter letter{};
  CHECK(msgrcv(queue, &letter, 8, 0, IPC_NOWAIT) == 4 && letter.type == 2 &&
        letter.text.data() == std::string("two"));
  CHECK(msgrcv(queue, &letter, 8, 0, IPC_NOWAIT) == 4 && letter.type == 1);
  CHECK(msgrcv(queue, &letter, 8, 0, IPC_NOWAIT) == -1);
  // The run that is restarted may have come this far before.
  const int later = semget(ftok(".", 2), 1, IPC_CREAT | IPC_EXCL | 0600);
  CHECK(later >= 0 && later != set && semctl(later, 0, GETVAL) == 0);
  if (getenv("SHAPE_CRASHES") != nullptr && access("spared", F_OK) != 0) _exit(9);
  CHECK(semctl(later, 0, IPC_RMID) == 0 && semctl(set, 0, IPC_RMID) == 0 &&
        msgctl(queue, IPC_RMID, nullptr) == 0);
  CHECK(shmctl(named, IPC_RMID, nullptr) == 0 && shmctl(detached, IPC_RMID, nullptr) == 0);
  CHECK(semget(key, 0, 0) == -1 && errno == ENOENT && semctl(set, 0, GETVAL) == -1 && errno == EINVAL);
}

SHAPE(system_v_family) {
  const int segment = shmget(IPC_PRIVATE, kPage, 0600);
  volatile char* shared = attach(segment);
  CHECK(shmctl(segment, IPC_RMID, nullptr) == 0);
  const int set = semget(IPC_PRIVATE, 3, 0600);
  CHECK(semctl(set, 0, SETVAL, 5) == 0);
  operate(set, 0, -1, SEM_UNDO);
  // Its maker ends, and only its key is left.
  const key_t key = ftok(".", 1);
  expect_success(start([&] { CHECK(semctl(semget(key, 1, IPC_CREAT | 0600), 0, SETVAL, 6) == 0); }));
  const pid_t holder = start([&] {
    operate(set, 0, -3, SEM_UNDO);
    operate(set, 0, 1, SEM_UNDO);
    operate(set, 2, 4, SEM_UNDO);
    arrive();
    operate(set, 1, -1);
    CHECK(shared[0] == 'x');
    shared[1] = 'y';
  });
  meet_the_test(1);
  CHECK(semctl(set, 0, GETVAL) == 2 && semctl(set, 2, GETVAL) == 4);
  shared[0] = 'x';
  operate(set, 1, 1);
  expect_success(holder);
  CHECK(shared[1] == 'y' && semctl(set, 0, GETVAL) == 4 && semctl(set, 2, GETVAL) == 0);
  const int orphan = semget(key, 0, 0);
  CHECK(semctl(orphan, 0, GETVAL) == 6 && semctl(orphan, 0, IPC_RMID) == 0);
  // A new program is given the id as text.
  expect_success(
      start([&] { execlp("ipcrm", "ipcrm", "-s", std::to_string(set).c_str(), nullptr), _exit(1); }));
  CHECK(semctl(set, 0, GETVAL) == -1);
}

// The test has made it.
SHAPE(outsiders_semaphore) {
  const int set = semget(ftok(".", 1), 1, IPC_CREAT | 0600);
  meet_the_test(0);
  CHECK(semctl(set, 0, GETVAL) == 0);
}

}  // namespace
}  // namespace shape
