#include "src/checkpoint/service.h"

#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <thread>

#include "src/base/log.h"
#include "src/base/process/signals_blocked.h"
#include "src/checkpoint/device/suspension.h"
#include "src/checkpoint/status.h"
#include "src/store/folders.h"
#include "src/sys/job_mark.h"

namespace hkc::checkpoint {
namespace {

using control::Answer;
using control::Verb;
using namespace std::chrono_literals;

// The app may close the channel, and then nothing can wake the thread.
constexpr auto kLongestSleep = 1s;
constexpr auto kFirstLook = 500ms;
constexpr auto kLookUpFromWaiting = 50ms;
constexpr size_t kStackBytes = 1 << 20;
// The outcome of a checkpoint that an exception has ended before it had one.
constexpr const char* kThreadFailed = "the checkpoint thread has failed";

// Calls a function on every way out of a scope.
template <class Function>
class AtScopeExit {
 public:
  explicit AtScopeExit(Function function) : function_(std::move(function)) {}
  AtScopeExit(const AtScopeExit&) = delete;
  AtScopeExit& operator=(const AtScopeExit&) = delete;
  ~AtScopeExit() { function_(); }

 private:
  Function function_;
};

bool has_children() {
  siginfo_t ignored{};
  return waitid(P_ALL, 0, &ignored, WEXITED | WNOHANG | WNOWAIT) == 0;
}

// Those of hkc-restart override the image's, and new images go beside the old one.
void adopt_settings(const host::Restarted& restart, const std::string& image) {
  Assignments assignments{"HKC_DIR=" + store::home_folder(image), "HKC_FAULT=none", "HKC_NODE=auto"};
  for (const auto& [name, value] : restart.values) assignments.push_back(name + "=" + value);
  const Result<Settings> changed = apply_settings(settings(), assignments);
  if (changed) {
    replace_settings(*changed);
  } else {
    log_warning("the image's settings stay as they were: {}", changed.error().message());
  }
}

}  // namespace

Service::Service(bool first) : job_(first), next_look_(Clock::now() + kFirstLook), pid_(getpid()) {
  schedule_interval();
  triggers_.claim();
}

void Service::start_thread() {
  if (thread_) return;
  stopping_ = false;
  keep_channel_open();
  const auto entry = [](void* self) -> void* {
    static_cast<Service*>(self)->serve();
    return nullptr;
  };
  const SignalsBlocked blocked;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kStackBytes);
  pthread_t thread{};
  int failure = pthread_create(&thread, &attributes, entry, this);
  // The app's thread-local data comes out of the stack, and may not fit.
  if (failure == EINVAL) failure = pthread_create(&thread, nullptr, entry, this);
  pthread_attr_destroy(&attributes);
  if (failure != 0)
    return log_error("{}",
                     with_os_error("there will be no checkpoints: can't start a thread", failure).message());
  thread_ = thread;
}

void Service::stop_thread() {
  if (!thread_) return;
  stopping_ = true;
  channel_.wake();
  pthread_join(*thread_, nullptr);
  thread_.reset();
  // The process may be about to change its network namespace.
  channel_.close();
}

void Service::note_cuda_use() {
  uses_cuda_ = true;
  channel_.wake();
}

void Service::submit(ApiRequest* request) {
  if (!thread_) fail(error("the checkpoint thread is not running"));
  api_.submit(request);
  channel_.wake();
}

void Service::join_mpi_job(ranks::Joining& joining) {
  if (!thread_) fail(error("the checkpoint thread is not running"));
  joining.uses_cuda = &uses_cuda_;
  rank_.join(joining, [this] { channel_.wake(); });
}

void Service::leave_mpi_job() {
  rank_.leave([this] { channel_.wake(); });
}

void Service::leave_to_parent() {
  channel_.close();
  rank_.leave_to_parent();
}

void Service::close_for_exit() {
  if (getpid() != pid_) return;
  exiting_ = true;
  rehearsal_.report_if_missed();
  while (busy_ && thread_ && !pthread_equal(*thread_, pthread_self())) std::this_thread::sleep_for(2ms);
}

void Service::serve() {
  host::mark_own_thread();
  pthread_setname_np(pthread_self(), "hkc");
  triggers_.unblock();
  while (!stopping_) {
    keep_channel_open();
    if (const Status acted = attempt([&] { act(); }); !acted) log_error("{}", acted.error().message());
    // wait_for() may have swallowed the wake-up for these.
    if (!stopping_ && !asked_ && !triggers_.pending() && !api_.has_requests() && !rank_.pending())
      sleep(rank_.fd(), std::min({next_interval_, next_look_, rehearsal_.deadline()}));
  }
}

void Service::keep_channel_open() {
  const Status opened = channel_.open();
  if (opened || std::exchange(warned_of_channel_, true)) return;
  log_warning("'hkc checkpoint' and 'hkc status' can't reach this process: {}; the signal still works",
              opened.error().message());
}

// Until the channel or `other_fd` is readable. Returns whether the latter is.
bool Service::sleep(int other_fd, Clock::time_point deadline) {
  const auto pause = std::clamp<Clock::duration>(deadline - Clock::now(), 0s, kLongestSleep);
  std::array<pollfd, 2> fds{{{channel_.fd(), POLLIN, 0}, {other_fd, POLLIN, 0}}};
  poll(fds.data(), fds.size(), std::chrono::ceil<std::chrono::milliseconds>(pause).count());
  return fds[1].revents != 0;
}

void Service::answer_clients(bool writing) {
  while (const std::optional<Channel::Message> message = channel_.receive()) {
    if (!wrapped_programs().empty()) {
      channel_.reply(message->from, Answer::wrapper, "");
    } else if (message->verb == Verb::status) {
      channel_.reply(message->from, Answer::done,
                     describe_status(run_.identity(), last_checkpoint_, writing, sequence_.blockers()));
    } else if (message->verb == Verb::checkpoint || message->verb == Verb::checkpoint_and_exit) {
      waiting_.push_back(message->from);
      merge(asked_, Request{.exit = message->verb == Verb::checkpoint_and_exit || settings().exit});
    } else if (message->verb == Verb::end) {
      end_process(128 + SIGKILL);
    } else {
      channel_.reply(message->from, Answer::refused, "the program's libhkc.so does not know this request");
    }
  }
}

// Signals are looked at after the channel has been emptied, so none is missed. Whatever is due shares one
// checkpoint.
void Service::act() {
  answer_clients(false);
  triggers_.drop_before(rank_.echoes_until());
  const std::optional<Request> signalled = triggers_.take();
  const bool rehearsing = rehearsal_.take_if_due(uses_cuda_, may_be_wrapper()) && rank_.speaks();
  std::optional<Request> request = std::exchange(asked_, std::nullopt);
  merge(request, signalled);
  const bool by_api = api_.take_requests();
  // A child would refuse the checkpoint, so this request waits until there is none.
  const bool history_is_full = triggers_.history_is_full() && !api_.uses_snapshots() && !has_children();
  if (by_api || rehearsing || history_is_full || Clock::now() >= next_interval_) merge(request, Request{});
  const Status opened = rank_.meet(run_, request, signalled.has_value());
  if (!request) return look_for_blockers();

  triggers_.forget_full_history();
  served_ = std::exchange(waiting_, {});
  if (!opened) {
    refused(opened.error());
    api_.settle(outcome_);
  } else if (const std::vector<control::Endpoint> programs = wrapped_programs(); by_api || programs.empty()) {
    checkpoint(*request, by_api);
    if (rehearsing && !last_image_.empty()) Rehearsal::check(last_image_);
  } else {
    tell_clients(Answer::wrapper, "");
    // They keep their own intervals, and rehearse by themselves.
    if (signalled) pass_on(*signalled, programs);
  }
  schedule_interval();
}

void Service::look_for_blockers() {
  if (Clock::now() < next_look_) return;
  next_look_ = Clock::now() + kLongestSleep;
  if (exiting_ || api_.uses_snapshots() || may_be_wrapper() || !rank_.warns()) return;
  next_look_ = Clock::now() + watch_.look(sequence_);
}

void Service::pass_on(const Request& request, const std::vector<control::Endpoint>& programs) {
  for (const control::Endpoint& program : programs) {
    const auto call =
        control::Call::send(program, request.exit ? Verb::checkpoint_and_exit : Verb::checkpoint);
    if (!call) refused(call.error());
  }
}

void Service::checkpoint(Request request, bool by_api) {
  last_image_.clear();
  group::Group& group = rank_.round() != nullptr ? static_cast<group::Group&>(*rank_.round()) : alone_;
  if (!by_api && api_.uses_snapshots() && &group == &alone_ && await_snapshot(request)) return;

  outcome_ = Error{kThreadFailed};
  const AtScopeExit let_the_program_go([&] {
    busy_ = false;
    api_.end_capture();
    api_.settle(outcome_);
    if (!served_.empty()) tell_clients(Answer::refused, kThreadFailed);
  });
  Status allowed = attempt([&] { await_release(request).value(); });
  busy_ = true;
  if (exiting_) allowed = error("the program is exiting").advise("there is nothing left to save");
  if (!allowed) return refused(refuse(group, allowed.error()));
  run_sequence(request, group);
}

void Service::run_sequence(const Request& request, group::Group& group) {
  Draft draft{request, group};
  const Outcome outcome = sequence_.run(draft);
  draft.writer.reset();
  if (draft.base_is_damaged) run_.forget_base();
  // Nothing may keep the process from ending, or its threads would wait for the device for ever.
  const AtScopeExit end_if_lost([&] {
    if (outcome.loss) end_without_device(draft, *outcome.loss, !outcome.refusal && !draft.restart);
  });
  if (outcome.refusal) refused(*outcome.refusal);
  if (draft.restart && !outcome.loss) log_debug("restarted: the program runs again");
}

// Requests that come while the program is waited for join in. Returns whether to go on waiting.
bool Service::gather_while_waiting(Request& request) {
  static_cast<void>(attempt([&] { answer_clients(false); }));
  // The ranks of a job have agreed on this request already.
  if (rank_.round() != nullptr) return !exiting_ && !stopping_;
  std::optional<Request> all = request;
  merge(all, std::exchange(asked_, std::nullopt));
  merge(all, triggers_.take());
  request = *all;
  for (const control::Address& client : std::exchange(waiting_, {})) served_.push_back(client);
  return !exiting_ && !stopping_;
}

Status Service::await_release(Request& request) {
  if (api_.begin_capture(0ms)) return {};
  const Clock::time_point deadline = Clock::now() + settings().timeout;
  while (!api_.begin_capture(kLookUpFromWaiting)) {
    if (gather_while_waiting(request) && Clock::now() < deadline) continue;
    return error("the program holds checkpoints off with hkc_hold()")
        .advise("raise HKC_TIMEOUT, or ask again");
  }
  request.time = Clock::now();  // The program has run until now, so this was no stall.
  return {};
}

// Returns false if the program has meanwhile asked for a checkpoint, which then serves this request too.
bool Service::await_snapshot(Request& request) {
  std::optional<Result<image::Written>> snapshot;
  while (!snapshot) {
    snapshot = api_.await_snapshot(kLookUpFromWaiting);
    if (!gather_while_waiting(request) && !snapshot) snapshot = error("the program took no more snapshots");
    if (snapshot || !api_.take_requests()) continue;
    api_.end_snapshot();
    return false;
  }
  if (*snapshot) {
    const image::Written& written = **snapshot;
    job_.measured(written.timing);
    last_checkpoint_ = describe_checkpoint({.publication = {.image = written.path}},
                                           {written.timing.stall_us, written.totals.stored});
    log_info("snapshot saved: {}", last_checkpoint_);
    tell_clients(Answer::done, written.path);
    if (request.exit) end_process(kExitCheckpointed);
  } else if (exiting_) {
    tell_clients(Answer::refused, snapshot->error().message());
  } else {
    refused(snapshot->error());
  }
  api_.end_snapshot();
  return true;
}

void Service::tell_clients(Answer answer, const std::string& text) {
  for (const control::Address& client : served_) channel_.reply(client, answer, text);
  served_.clear();
}

void Service::schedule_interval() {
  const std::chrono::milliseconds interval = job_.interval();
  next_interval_ = interval.count() == 0 ? Clock::time_point::max() : Clock::now() + interval;
}

bool Service::may_be_wrapper() const { return !uses_cuda_ && !rank_.involved() && has_children(); }

std::vector<control::Endpoint> Service::wrapped_programs() const {
  return may_be_wrapper() ? control::find_descendants(getpid()) : std::vector<control::Endpoint>();
}

bool Service::wait_for(int fd, std::chrono::milliseconds at_most) noexcept {
  api_.end_capture();
  const bool readable = sleep(fd, Clock::now() + at_most);
  triggers_.drop_before(rank_.echoes_until());
  if (!readable) static_cast<void>(attempt([&] { answer_clients(true); }));
  return readable;
}

void Service::saved(const std::string& image, const std::string& summary) {
  last_image_ = image;
  last_checkpoint_ = summary;
  outcome_ = {};
  tell_clients(Answer::done, image);
}

void Service::refused(const Refusal& refusal) {
  rank_.end_if_proxy_is_lost();
  const Error& why = refusal.agreed;
  const std::string reason =
      why.advice.empty() ? why.what + "; the program runs on, so ask again later" : why.message();
  last_checkpoint_ = "refused: " + reason;
  outcome_ = why;
  watch_.already_told(refusal.own);
  if (rank_.speaks()) log_error("checkpoint refused: {}", reason);
  tell_clients(Answer::refused, reason);
}

void Service::restarted(const host::Restarted& restart) {
  const std::string& image = restart.values.at(host::kImageKey);
  pid_ = getpid();
  if (!sys::JobMark::own().is_root(sys::own_pid())) sys::JobMark::begin_job();
  served_.clear();
  adopt_settings(restart, image);
  job_.restarted(run_.identity());
  outcome_ = {};
  triggers_.claim();
  last_checkpoint_ = image + " (restarted from it)";
  next_look_ = Clock::now() + kFirstLook;
  keep_channel_open();
}

}  // namespace hkc::checkpoint
