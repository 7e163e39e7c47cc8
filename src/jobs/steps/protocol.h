// A *step* is a call of mpirun or srun in a job script, and its *tasks* are the processes that it starts.
//
//   hkc run --resume ─┬─ script ── hkc-step        saved in the script's image
//      (the hub)      └─ mpirun ── hkc-task ── task        each task in an image of its own
//
// No launcher can be saved. So the script's exec gets hkc-step in its place, which has the hub run the
// launcher outside the job, and passes on the step's input, output, signals and status. The launcher starts
// hkc-task, which connects to the hub by TCP and carries the task's output and votes. At a restart the hub
// runs the launcher again, and hkc-step connects again. docs/internals/steps.md has the rest.
//
// Images hold the Record, hkc-step, and the library that votes. So all here but the Ticket and the
// Introduction must stay readable.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "src/base/error.h"
#include "src/jobs/place.h"

namespace hkc::jobs::steps {

using Words = std::vector<std::string>;

// Tells `hkc run` to become a task. It holds the value for sys::kTaskVariable.
inline constexpr const char* kNewTaskVariable = "_HKC_NEW_TASK";
// Tells hkc-restart which image of a task to take: its checkpoint's created_ns, and its number of ranks.
inline constexpr const char* kTaskImageVariable = "_HKC_TASK_IMAGE";

struct Limit {
  uint32_t resource = 0;
  uint64_t soft = 0;

  void fields(auto& io) { io(resource, soft); }
};

// What a launcher would have inherited from the script.
struct Inheritance {
  Words environment;
  std::string folder;
  uint32_t umask = 0;
  // The hub leaves out those that it has itself, so that they follow a restart.
  std::vector<Limit> limits;
  std::optional<int32_t> nice;
  std::string cpus;

  void fields(auto& io) { io(environment, folder, umask, limits, nice, cpus); }
};

// From hkc-step.
struct Request {
  uint64_t id = 0;
  Words command;
  Inheritance inheritance;
  std::string root;  // The device and inode of "/", which differ in a container.
  bool input_is_terminal = false;
  bool has_started = false;  // So this follows a restart.

  void fields(auto& io) { io(id, command, inheritance, root, input_is_terminal, has_started); }
};

struct SavedTask {
  std::string run;
  // Lines that it has begun, where the launcher would keep lines whole.
  std::string out;
  std::string err;

  void fields(auto& io) { io(run, out, err); }
};

struct SavedStep {
  Request request;
  bool is_mpi = false;
  std::vector<SavedTask> tasks;

  void fields(auto& io) { io(request, is_mpi, tasks); }
};

// What a script's image says about its steps.
struct Record {
  Words allocation;  // The batch system's variables, as the script has them from its first start.
  std::vector<SavedStep> steps;

  void fields(auto& io) { io(allocation, steps); }
};

// From the script's hkc-restart, for those of its tasks.
struct Restart {
  Record record;
  uint64_t created_ns = 0;
  std::vector<Move> maps;
  std::string file_policy;

  void fields(auto& io) { io(record, created_ns, maps, file_policy); }
};

// Opens a round, or joins one.
struct Hello {
  bool is_wanted = false;  // By a task for a reason of its own, and not by a summons.
  bool exit = false;
  bool urgent = false;
  bool is_rank = false;
  std::string history;  // The script's folder.
  std::optional<Restart> restart;
  // hkc-task adds these.
  bool input_is_open = false;
  bool input_is_unread = false;

  void fields(auto& io) {
    io(is_wanted, exit, urgent, is_rank, history, restart, input_is_open, input_is_unread);
  }
};

// The answer. Votes follow, unless it refuses or there are no steps.
struct Terms {
  std::optional<std::string> refusal;
  std::string advice;
  bool may_pass = false;
  bool has_steps = false;
  bool exit = false;
  bool urgent = false;
  bool job_is_stopping = false;  // So the script sees to an exit signal that a task has got.
  std::string history;
  Record record;  // For the script, with no steps. The whole one follows the vote to hold.

  void fields(auto& io) {
    io(refusal, advice, may_pass, has_steps, exit, urgent, job_is_stopping, history, record);
  }
};

// A file in HKC_DIR, from which hkc-task learns where its hub is.
struct Ticket {
  std::string host;
  Words addresses;
  uint16_t port = 0;
  std::string greeting;  // The hub says this first, so that the secret goes to nobody else.
  std::string secret;

  void fields(auto& io) { io(host, addresses, port, greeting, secret); }
};

struct Introduction {
  std::string secret;
  uint32_t rank = 0;
  uint32_t count = 0;
  std::string host;

  void fields(auto& io) { io(secret, rank, count, host); }
};

// Sent once all tasks of a step have connected.
struct Go {
  Words variables;
  Words restart;  // The arguments of hkc-restart, in place of the program.

  void fields(auto& io) { io(variables, restart); }
};

// The job name in the images of the tasks of `job`. The tasks' own names begin with it.
std::string job_of_tasks(const std::string& job);

// Whether this process is a task or descends from one, as its environment said at the first call.
bool is_in_task();

// The runs of the tasks, each once.
Words runs_in(const Record& record);

// This process's own.
Inheritance own_inheritance();
std::string own_root();

}  // namespace hkc::jobs::steps
