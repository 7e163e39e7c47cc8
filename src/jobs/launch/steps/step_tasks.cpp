// A step's tasks.
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <set>

#include "src/base/log.h"
#include "src/jobs/death_log.h"
#include "src/jobs/invocation.h"
#include "src/jobs/launch/steps/step.h"
#include "src/jobs/name.h"
#include "src/jobs/steps/network.h"

namespace hkc::jobs::steps {
namespace {

// For the last task to connect after the first, and for a caller to say who it is.
constexpr std::chrono::minutes kTimeToConnect(2);
constexpr size_t kLongestIntroduction = 4096;
constexpr uint32_t kMostTasks = 1U << 20U;
constexpr size_t kMostUnsent = 256 << 10;
constexpr size_t kLongestLine = 64 << 10;

// As in "_HKC_HISTORY=12,34,/path".
std::string history_in(const Words& environment) {
  const std::string value = value_in(environment, "_HKC_HISTORY");
  return value.substr(std::min(value.find('/'), value.size()));
}

}  // namespace

// mpirun gives tasks on other nodes next to nothing of its environment.
Words Step::variables() const {
  const Words environment = inheritance().environment;
  Words all;
  std::ranges::copy_if(environment, back_inserter(all), [](const std::string& entry) {
    return entry.starts_with("HKC_") ||
           (entry.starts_with("LD_LIBRARY_PATH=") && entry.find("/lib/softgpu") != std::string::npos);
  });
  for (const char* name : {kDerivedJobVariable, kResumableJobVariable, kInvocationVariable,
                           kStartFolderVariable, "_HKC_CLAIMED_JOB"})
    all.push_back(fmt::format("{}={}", name, environment_value(name)));
  all.push_back("HKC_DIR=" + surroundings_.settings.dir);
  all.push_back("HKC_JOB=" + surroundings_.settings.job);
  return all;
}

void Step::meet_tasks() {
  while (Fd socket = listener_ ? accept_task(listener_.get()) : Fd())
    callers_.emplace_back(Connection(std::move(socket)), Clock::now())
        .first.send(Kind::greeting, ticket_.greeting);
  callers_.remove_if([&](auto& entry) {
    auto& [caller, since] = entry;
    const std::optional<Frame> frame = caller.receive(kLongestIntroduction);
    if (!frame) return caller.has_ended() || Clock::now() > since + kTimeToConnect;
    // Anybody can connect.
    const Result<Introduction> task = attempt([&] { return frame->as<Introduction>(); });
    if (!task || task->secret != ticket_.secret || task->rank >= task->count || task->count > kMostTasks)
      return true;
    if (tasks_.empty()) tasks_.resize(task->count);
    if (task->count != tasks_.size() || tasks_[task->rank].link.fd() >= 0) {
      early_[1] +=
          fmt::format("hkc: the launcher has started {} tasks, and not {}\n", task->count, tasks_.size());
      give_up_at_ = Clock::now();
      return true;
    }
    tasks_[task->rank].link = std::move(caller);
    tasks_[task->rank].host = task->host;
    if (++connected_ == 1) give_up_at_ = Clock::now() + kTimeToConnect;
    return true;
  });
  // srun waits for the other tasks of one that has failed.
  if (!has_started_ && !kill_at_ && give_up_at_ &&
      (Clock::now() >= *give_up_at_ || early_[1].find("hkc: ") != std::string::npos)) {
    kill_at_ = Clock::now() + std::chrono::seconds(10);
    listener_.reset();
    for (TaskLink& task : tasks_) task.link = {};
  }
}

void Step::start() {
  has_started_ = true;
  listener_.reset();
  callers_.clear();
  unlink(std::exchange(ticket_path_, "").c_str());
  Go go{variables()};
  if (is_restart()) {
    go.variables.push_back(fmt::format("{}={} {:d}", kTaskImageVariable, restart_ns_, is_mpi_));
    go.restart = restart_;
    go.restart.insert(go.restart.begin(), "");
  } else {
    const Words& given = request_.inheritance.environment;
    go.variables.push_back(
        fmt::format("{}={}", kStartHistoryVariable,
                    surroundings_.history.empty() ? history_in(given) : surroundings_.history));
    go.variables.push_back("_HKC_MOVES=" + value_in(given, "_HKC_MOVES"));
  }
  for (TaskLink& task : tasks_) {
    if (is_restart()) go.restart[0] = "--run=" + task.saved.run;
    task.link.send(Kind::go, encode(go));
  }
  stand_in_.send(Kind::started, encode(command_.reads_input));
}

bool Step::is_congested() const { return stand_in_is_full_ || stand_in_.unsent() > kMostUnsent; }

void Step::hear_task(size_t rank) {
  TaskLink& task = tasks_[rank];
  task.link.flush();
  while (const std::optional<Frame> frame = task.link.receive()) {
    take_from_task(rank, *frame);
    if (is_congested() && !std::exchange(task.is_paused, true)) task.link.send(Kind::backlog, encode(true));
  }
  if (!is_congested() && std::exchange(task.is_paused, false)) task.link.send(Kind::backlog, encode(false));
  if (!task.link.has_ended()) return;
  task.link = {};
  if (!has_started_) {
    give_up_at_ = Clock::now();
    connected_ = 0;
    return;
  }
  if (!std::exchange(task.has_ended, true)) note_trouble(SIGKILL);
  for (const Kind kind : {Kind::out, Kind::err}) print(rank, kind, "", true);
}

void Step::take_from_task(size_t rank, const Frame& frame) {
  TaskLink& task = tasks_[rank];
  switch (frame.kind) {
    case Kind::out:
    case Kind::err: print(rank, frame.kind, frame.bytes, false); break;
    case Kind::log: static_cast<void>(write_all(STDERR_FILENO, frame.bytes)); break;
    case Kind::hello:
      task.hello = frame.as<Hello>();
      task.vote.reset();
      task.has_left_round = false;
      break;
    case Kind::vote:
      task.vote = BytesIn(frame.bytes).get<group::Vote>();
      // The job has exited, but for this task.
      if (is_exiting_ && task.vote->refused()) cancel();
      break;
    case Kind::voter_gone:
      task.hello.reset();
      task.has_left_round = true;
      break;
    case Kind::busy: task.is_busy = true; break;
    case Kind::unable: task.unable = frame.as<Terms>(); break;
    case Kind::signal: has_got_exit_signal_ |= !has_trouble_ && command_.kind == sys::Launcher::srun; break;
    case Kind::ended: {
      task.has_ended = true;
      const int status = frame.as<int>();
      // hkc ends a task with its own status when that has lost its proxy or its GPU.
      const int death = WIFSIGNALED(status)                   ? WTERMSIG(status)
                        : WEXITSTATUS(status) == kExitFailure ? SIGKILL
                                                              : 0;
      if (status != 0) note_trouble(is_violent(death) ? death : 0);
      break;
    }
    default: break;
  }
}

void Step::print(size_t rank, Kind kind, std::string_view bytes, bool is_last) {
  // That is hkc-restart speaking, and no output of the step's.
  if (is_restart()) return static_cast<void>(write_all(STDERR_FILENO, bytes));
  if (is_cancelled_) return;
  std::string& begun = kind == Kind::out ? tasks_[rank].saved.out : tasks_[rank].saved.err;
  begun += bytes;
  const bool waits =
      (command_.keeps_lines_whole || command_.labels_lines) && !is_last && begun.size() < kLongestLine;
  const size_t size = waits ? begun.rfind('\n') + 1 : begun.size();
  std::string text;
  for (size_t from = 0; command_.labels_lines && from < size;) {
    const size_t to = std::min(begun.find('\n', from), size - 1) + 1;
    text += fmt::format("{:{}}: ", rank, std::to_string(tasks_.size() - 1).size()) +
            begun.substr(from, to - from);
    if (!text.ends_with('\n')) text += '\n';
    from = to;
  }
  if (size != 0) stand_in_.send(kind, command_.labels_lines ? text : begun.substr(0, size));
  begun.erase(0, size);
}

std::optional<Error> Step::obstacle() const {
  if (status_ || has_trouble_) return error("it is ending").advise("try again when it has");
  if (stand_in_.fd() < 0) return error("it is restarting").advise("try again");
  const auto ended = std::ranges::find_if(tasks_, &TaskLink::has_ended);
  if (ended == tasks_.end()) return std::nullopt;
  return error("its task {} has ended", ended - tasks_.begin()).advise("try again when all have");
}

// A launcher reads ahead of its tasks. Once it has closed their pipes, what is left in those is in their
// images.
std::optional<Error> Step::input_obstacle(const Hello& hello) const {
  if (!hello.input_is_open || !(has_had_input_ || hello.input_is_unread)) return std::nullopt;
  return error("its launcher is still passing standard input on")
      .advise("have the program open its input by name");
}

SavedStep Step::to_save() const {
  SavedStep saved{request_, is_mpi_};
  for (const TaskLink& task : tasks_) saved.tasks.push_back(task.saved);
  return saved;
}

void Step::enter_round(bool is_mpi) {
  is_in_round_ = true;
  is_mpi_ |= is_mpi;
}

void Step::note_exit() {
  is_exiting_ = true;
  for (TaskLink& task : tasks_) task.link.send(Kind::exiting);
}

void Step::clear_nodes(const Words& runs) {
  std::set<std::string> hosts;
  for (TaskLink& task : tasks_) {
    if (hosts.insert(task.host).second) task.link.send(Kind::clear, encode(runs));
  }
}

}  // namespace hkc::jobs::steps
