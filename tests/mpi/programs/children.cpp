// MPI programs whose ranks have child processes.
#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <atomic>
#include <cstring>
#include <string>
#include <string_view>
#include <thread>

#include "tests/mpi/programs/subject.h"

namespace subject {
namespace {

int status_of(pid_t child) {
  int status = -1;
  CHECK(waitpid(child, &status, 0) == child);
  return status;
}

// A number in a shared window, which all ranks and their children raise.
class Counter {
 public:
  Counter() {
    MPI_Aint size = 0;
    int unit = 0;
    MPI_Win_allocate_shared(sizeof(long), 1, MPI_INFO_NULL, MPI_COMM_WORLD, &number_, &window_);
    MPI_Win_shared_query(window_, 0, &size, &unit, &number_);
  }

  void raise() const { ++std::atomic_ref(*number_); }
  long value() const { return std::atomic_ref(*number_); }
  void free() { MPI_Win_free(&window_); }

 private:
  MPI_Win window_ = MPI_WIN_NULL;
  long* number_ = nullptr;
};

// What a forked child can ask of MPI by itself.
void make_local_calls() {
  char host[MPI_MAX_PROCESSOR_NAME] = {};
  int number = 0;
  MPI_Get_processor_name(host, &number);
  CHECK(number > 0 && host[0] != '\0');
  MPI_Iprobe(MPI_ANY_SOURCE, 99, MPI_COMM_SELF, &number, MPI_STATUS_IGNORE);
  MPI_Barrier(MPI_COMM_SELF);
}

// A forked child that raises a counter until it is stopped, or its rank is gone.
class Worker {
 public:
  explicit Worker(const Counter& counter) {
    CHECK(pipe(orders_) == 0 && pipe(answers_) == 0);
    pid_ = fork();
    if (pid_ == 0) work(counter);
  }

  // Gives how often it has raised the counter.
  long stop() const { return ask(); }
  // Gives the counter as the child sees it.
  long end() const {
    const long seen = ask();
    CHECK(status_of(pid_) == 0);
    return seen;
  }

 private:
  long ask() const {
    long answer = 0;
    CHECK(write(orders_[1], "?", 1) == 1 && read(answers_[0], &answer, sizeof answer) == sizeof answer);
    return answer;
  }

  [[noreturn]] void work(const Counter& counter) const {
    close(orders_[1]);
    long number = 0;
    for (pollfd order{orders_[0], POLLIN, 0}; poll(&order, 1, 0) <= 0; ++number) {
      counter.raise();
      make_local_calls();
      usleep(100);
    }
    char order = 0;
    if (read(orders_[0], &order, 1) != 1) _exit(1);
    CHECK(write(answers_[1], &number, sizeof number) > 0);
    if (read(orders_[0], &order, 1) != 1) _exit(1);
    number = counter.value();
    CHECK(write(answers_[1], &number, sizeof number) > 0);
    MPI_Finalize();
    _exit(0);
  }

  int orders_[2] = {};
  int answers_[2] = {};
  pid_t pid_ = 0;
};

long sum_of(long own) {
  MPI_Allreduce(MPI_IN_PLACE, &own, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
  return own;
}

// The ranks pass numbered messages round, and run commands, while they and their workers count.
void work_with_children() {
  Counter counter;
  const Worker worker(counter);
  const int next = (rank_in() + 1) % size_of();
  const int previous = (rank_in() + size_of() - 1) % size_of();
  long steps = 0;
  for (; sum_of(told_to()) == 0; ++steps) {
    long theirs = -1;
    MPI_Sendrecv(&steps, 1, MPI_LONG, next, 0, &theirs, 1, MPI_LONG, previous, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    CHECK(theirs == steps);
    counter.raise();
    if (steps % 16 != 0) continue;
    CHECK(std::system("exit 3") == W_EXITCODE(3, 0));  // NOLINT(bugprone-command-processor)
    FILE* command = popen("echo x", "r");              // NOLINT(bugprone-command-processor)
    CHECK(std::fgetc(command) == 'x' && pclose(command) == 0);
    say("ready");
  }
  const long total = sum_of(steps + worker.stop());
  CHECK(counter.value() == total && worker.end() == total);
  counter.free();
}

// Rank 0, which has kept the window's file, has no child.
void free_a_window_under_children() {
  Counter counter;
  const Worker* worker = rank_in() != 0 ? new Worker(counter) : nullptr;
  while (counter.value() < 10) usleep(1000);
  counter.free();
  MPI_Barrier(MPI_COMM_WORLD);
  for (; !told_to(); usleep(10'000)) say("ready");
  const long total = sum_of(worker != nullptr ? worker->stop() : 0);
  CHECK(worker == nullptr || worker->end() == total);
  delete worker;
}

// Rank 1 sends a descriptor to its child, which takes it once the file `take` exists.
void pass_a_descriptor() {
  if (rank_in() != 1) return await();
  int ends[2] = {};
  CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
  char byte = 0;
  const pid_t child = fork();
  if (child == 0) {
    close(ends[0]);
    for (pollfd end{ends[1], 0, 0}; !told_to("take") && poll(&end, 1, 5) <= 0;) {
    }
    while (read(ends[1], &byte, 1) == 1) {
    }
    _exit(0);
  }
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {};
  iovec data{&byte, 1};
  const msghdr message{nullptr, 0, &data, 1, control, sizeof control, 0};
  cmsghdr* rights = CMSG_FIRSTHDR(&message);
  rights->cmsg_len = CMSG_LEN(sizeof(int));
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  const int passed = open("/dev/null", O_RDONLY);
  std::memcpy(CMSG_DATA(rights), &passed, sizeof passed);
  CHECK(sendmsg(ends[0], &message, 0) == 1);
  std::fputs("ready\n", stderr);
  await();
  close(ends[0]);
  CHECK(status_of(child) == 0);
}

// This program, which is linked with MPI, as a tool that makes no use of it.
int copy_input() {
  std::fputs("ready\n", stderr);
  for (int letter = 0; (letter = std::getchar()) != EOF;) std::putchar(letter);
  return 0;
}

void run_a_tool(const std::string& program) {
  if (rank_in() != 1) return;
  // NOLINTNEXTLINE(bugprone-command-processor)
  FILE* tool = popen(("'" + program + "' copy >copied").c_str(), "w");
  await();
  CHECK(std::fputs("text", tool) >= 0 && pclose(tool) == 0);
}

void send_from_a_child() {
  const int peer = 1 - rank_in();
  int number = 1;
  const pid_t child = fork();
  if (child == 0) _exit(MPI_Send(&number, 1, MPI_INT, peer, 0, MPI_COMM_WORLD));
  CHECK(status_of(child) == W_EXITCODE(125, 0));
  number = 2;
  MPI_Sendrecv_replace(&number, 1, MPI_INT, peer, 0, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  CHECK(number == 2);
}

// The other thread stays in an MPI call, with the library's lock, until the child has ended.
void fork_beside_a_call() {
  static std::atomic<int> step{0};
  const auto combine = [](void*, void*, int*, MPI_Datatype*) {
    for (step = 1; step != 2;) usleep(1000);
  };
  MPI_Op operation = MPI_OP_NULL;
  MPI_Op_create(combine, 1, &operation);
  int numbers[2] = {};
  const std::jthread other([&] { MPI_Reduce_local(&numbers[0], &numbers[1], 1, MPI_INT, operation); });
  while (step == 0) usleep(1000);
  const pid_t child = fork();
  if (child == 0) {
    alarm(20);
    _exit(MPI_Finalized(numbers));
  }
  const int status = status_of(child);
  step = 2;
  CHECK(status == 0);
}

}  // namespace
}  // namespace subject

int main(int argc, char** argv) {
  using namespace subject;
  const std::string_view name = argc > 1 ? argv[1] : "";
  if (name == "copy") return copy_input();
  int provided = 0;
  MPI_Init_thread(&argc, &argv, name == "threads" ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &provided);
  if (name == "work") work_with_children();
  if (name == "freed") free_a_window_under_children();
  if (name == "pass") pass_a_descriptor();
  if (name == "tool") run_a_tool(argv[0]);
  if (name == "send") send_from_a_child();
  if (name == "threads") fork_beside_a_call();
  const bool speaks = rank_in() == 0;
  MPI_Finalize();
  if (speaks) std::puts("done");
}
