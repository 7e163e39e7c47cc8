#include "tests/tree_generator/programs/actor.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <climits>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "tests/tree_generator/programs/scenes.h"

namespace random_tree {
namespace {

// Every process inherits these.
constexpr int kBoardFd = 100;
constexpr int kJournalFd = 101;
constexpr int kMostMoments = 8;

struct Board {
  std::atomic<uint64_t> steps;
  std::array<uint64_t, kMostMoments> moments;  // The steps at which a process is held.
  int claimed_signal;
};

// What a parent gives its child.
struct Part {
  std::string name = "p";
  uint64_t random = 0;
  int scenes = 0;  // For it and its descendants.
  int names = 0;
};

struct Identity {
  pid_t pid = 0;
  pid_t parent = 0;  // These three are 0 if they are outside the job, and so may change.
  pid_t group = 0;
  pid_t session = 0;
  mode_t mask = 0;
  std::string directory;
};

Board* board = nullptr;
Part own;
Identity identity;

Identity current_identity() {
  const mode_t mask = umask(0);
  umask(mask);
  std::array<char, PATH_MAX> directory;
  expect(getcwd(directory.data(), directory.size()) != nullptr, "the directory has a name");
  return {getpid(), getppid(), getpgrp(), getsid(0), mask, directory.data()};
}

void map_board() {
  board = static_cast<Board*>(
      must(mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED, kBoardFd, 0)));
}

void move_to(int fd, int number) {
  must(dup2(must(fd), number));
  close(fd);
}

Part childs_part() {
  const int scenes = pick(own.scenes + 1);
  own.scenes -= scenes;
  return {new_name(), mix(own.random ^ 1), scenes};
}

// A role crosses an exec as its distance from a function of the same program.
intptr_t anchor() { return reinterpret_cast<intptr_t>(&map_board); }

std::vector<std::string> words_for(const Part& part, Role role, const Arguments& arguments) {
  std::vector<std::string> words{getenv("TREE_PROGRAM"),
                                 "role",
                                 part.name,
                                 std::to_string(part.random),
                                 std::to_string(part.scenes),
                                 std::to_string(part.names),
                                 std::to_string(identity.group),
                                 std::to_string(identity.session),
                                 std::to_string(reinterpret_cast<intptr_t>(role) - anchor())};
  for (const int argument : arguments) words.push_back(std::to_string(argument));
  return words;
}

std::vector<char*> pointers_to(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  for (size_t index = 0; index < words.size(); ++index) pointers[index] = words[index].data();
  return pointers;
}

void inherit_identity(pid_t group, pid_t session) {
  identity = current_identity();
  identity.group = group;
  identity.session = session;
  if (own.name == "p") forget_parent();
}

[[gnu::noinline]] pid_t vfork_and_exec(char** argv) {
  const pid_t child = vfork();  // NOLINT(bugprone-unsafe-functions)
  if (child != 0) return child;
  execv(argv[0], argv);
  _exit(127);
}

void churn(uint64_t manner) {
  constexpr int kStatus = 7;
  std::vector<std::string> words{getenv("TREE_PROGRAM"), "exit"};
  std::vector<char*> argv = pointers_to(words);
  pid_t child = 0;
  switch (manner) {
    case 0:
      child = must(fork());
      if (child == 0) _exit(kStatus);
      break;
    case 1:
      child = must(fork());
      if (child == 0) _exit(execv(argv[0], argv.data()));
      break;
    case 2: child = must(vfork_and_exec(argv.data())); break;
    case 3:
      expect_equal(posix_spawn(&child, argv[0], nullptr, nullptr, argv.data(), environ), 0, "posix_spawn");
      break;
    case 4:  // NOLINTNEXTLINE(bugprone-command-processor)
      return expect_equal(system("\"$TREE_PROGRAM\" exit; exit $?"), W_EXITCODE(kStatus, 0), "system");
    case 5: {
      pthread_t thread{};
      expect_equal(
          pthread_create(&thread, nullptr, [](void* same) { return same; }, nullptr), 0, "a new thread");
      return expect_equal(pthread_join(thread, nullptr), 0, "pthread_join");
    }
    default: return expect_equal(usleep(2000), 0, "usleep");
  }
  expect_end(child, W_EXITCODE(kStatus, 0));
}

}  // namespace

uint64_t mix(uint64_t value) {
  value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9;
  value = (value ^ (value >> 27)) * 0x94d049bb133111eb;
  return value ^ (value >> 31);
}

int pick(int count) { return static_cast<int>(mix(own.random += 0x9e3779b97f4a7c15) % count); }

std::string new_name() { return own.name + "." + std::to_string(++own.names); }

void note(const std::string& text) {
  const std::string line = new_name() + " " + text + "\n";
  expect_equal(write(kJournalFd, line.data(), line.size()), line.size(), "a note's size");
}

void expect(bool holds, const char* what, Place place) {
  if (holds) return;
  dprintf(STDERR_FILENO, "wrong: %s (pid %d) at %s:%u: %s; errno is %d\n", own.name.c_str(), getpid(),
          basename(place.file_name()), place.line(), what, errno);
  _exit(99);
}

void expect_equal(long found, long wanted, const char* what, Place place) {
  if (found == wanted) return;
  expect(false, (what + (" is " + std::to_string(found)) + ", not " + std::to_string(wanted)).c_str(), place);
}

void join_group(pid_t leader) {
  must(setpgid(0, leader));
  identity.group = leader != 0 ? leader : identity.pid;
}

void start_session() {
  expect_equal(setsid(), identity.pid, "the new session");
  identity.group = identity.session = identity.pid;
}

void move_house() {
  const std::string folder = new_name();
  must(mkdir(folder.c_str(), 0700));
  must(chdir(folder.c_str()));
  identity.directory += "/" + folder;
  umask(identity.mask = pick(0100));
}

void forget_parent() { identity.parent = 0; }

void hold(int moment) {
  const char* gate = getenv("TREE_GATE");
  for (struct stat status{}; gate != nullptr && must(stat(gate, &status)) == 0 && status.st_size <= moment;) {
    dprintf(STDERR_FILENO, "at %d\n", moment);
    churn(mix(own.random + moment) % 10);
  }
}

void step() {
  const uint64_t number = ++board->steps;
  for (int moment = 0; moment < kMostMoments; ++moment) {
    if (board->moments[moment] == number) hold(moment);
  }
  const Identity now = current_identity();
  expect_equal(now.pid, identity.pid, "the pid");
  if (identity.parent != 0) expect_equal(now.parent, identity.parent, "the parent");
  if (identity.group != 0) expect_equal(now.group, identity.group, "the group");
  if (identity.session != 0) expect_equal(now.session, identity.session, "the session");
  expect_equal(now.mask, identity.mask, "the umask");
  expect(now.directory == identity.directory, "the directory is the same");
}

void interlude() {
  step();
  if (own.scenes == 0 || pick(3) == 0) return;
  --own.scenes;
  play_scene();
  step();
}

pid_t start_by_fork(const std::function<int()>& role) {
  Part part = childs_part();
  const bool runs_exit_handlers = coin();
  const pid_t child = must(fork());
  if (child != 0) return child;
  own = std::move(part);
  const pid_t parent = identity.pid;
  inherit_identity(identity.group, identity.session);
  identity.parent = parent;
  reset_signals();
  const int status = role();
  runs_exit_handlers ? exit(status) : _exit(status);
}

pid_t start(Role role, const Arguments& arguments) {
  const int way = pick(8);
  if (way < 3) return start_by_fork([&] { return role(arguments); });
  if (way == 3) return start_by_fork([&]() -> int { step(), exec_into(role, arguments); });
  std::vector<std::string> words = words_for(childs_part(), role, arguments);
  if (way == 4) words.insert(words.begin(), {"/bin/sh", "-c", R"(exec "$0" "$@")"});
  std::vector<char*> argv = pointers_to(words);
  if (way == 5) return must(vfork_and_exec(argv.data()));
  // This one has lost the preload from its environment.
  std::vector<std::string> few;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (strncmp(*entry, "TREE_", 5) == 0 || strncmp(*entry, "PATH=", 5) == 0) few.emplace_back(*entry);
  }
  pid_t child = 0;
  expect_equal(posix_spawn(&child, argv[0], nullptr, nullptr, argv.data(),
                           way == 6 ? pointers_to(few).data() : environ),
               0, "posix_spawn");
  return child;
}

std::string command_for(Role role, const Arguments& arguments) {
  std::vector<std::string> words = words_for(childs_part(), role, arguments);
  std::string command = "\"$TREE_PROGRAM\"";
  for (size_t index = 1; index < words.size(); ++index) command += " " + words[index];
  return command;
}

void exec_into(Role role, const Arguments& arguments) {
  std::vector<std::string> words = words_for(own, role, arguments);
  must(execv(words[0].c_str(), pointers_to(words).data()));
  abort();
}

void expect_end(pid_t child, int status, Place place) {
  int found = 0;
  expect_equal(waitpid(child, &found, 0), child, "what waitpid returns", place);
  expect_equal(found, status, "the child's status", place);
}

int begin_job(uint64_t seed) {
  own.random = mix(seed);
  own.scenes = 3 + pick(8);
  move_to(memfd_create("board", 0), kBoardFd);
  must(ftruncate(kBoardFd, sizeof(Board)));
  map_board();
  move_to(open("journal", O_WRONLY | O_CREAT | O_APPEND, 0600), kJournalFd);
  board->claimed_signal = seed % 2 == 0 ? SIGUSR1 : SIGTERM;
  char* moments = getenv("TREE_MOMENTS");
  for (uint64_t& moment : board->moments) moment = moments != nullptr ? strtoull(moments, &moments, 10) : 0;
  inherit_identity(0, 0);
  return static_cast<int>(std::ranges::find(board->moments, 0U) - board->moments.begin());
}

int play_role(char** words) {
  const auto next = [&] { return strtoull(*++words, nullptr, 10); };
  own = {words[0], next(), static_cast<int>(next()), static_cast<int>(next())};
  const auto group = static_cast<pid_t>(next());
  inherit_identity(group, static_cast<pid_t>(next()));
  const auto role = reinterpret_cast<Role>(anchor() + next());
  Arguments arguments{};
  for (int& argument : arguments) argument = static_cast<int>(next());
  map_board();
  reset_signals();
  return role(arguments);
}

int claimed_signal() { return board->claimed_signal; }

bool has_scenes_left() { return own.scenes > 0; }

uint64_t steps_taken() { return board->steps; }

Cue::Cue() {
  std::array<int, 2> ends{};
  must(pipe(ends.data()));
  reader = ends[0];
  writer = ends[1];
}

Cue::~Cue() {
  close(reader);
  close(writer);
}

void give(int writer, Place place) { expect_equal(write(writer, "+", 1), 1, "a cue's size", place); }

void take(int reader, Place place) {
  char byte = 0;
  expect(read(reader, &byte, 1) == 1 && byte == '+', "a cue comes", place);
}

}  // namespace random_tree
