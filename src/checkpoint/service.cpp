#include "src/checkpoint/service.h"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <thread>

#include "src/base/codec.h"
#include "src/base/log.h"
#include "src/base/process/signals_blocked.h"
#include "src/checkpoint/device/suspension.h"
#include "src/checkpoint/status.h"
#include "src/checkpoint/tree/members.h"
#include "src/history/recorder/epochs.h"
#include "src/store/folders.h"
#include "src/sys/job_mark.h"
#include "src/sys/time.h"

namespace hkc::checkpoint {
namespace {

using control::Answer;
using control::Verb;
using namespace std::chrono_literals;

// The app may close the channel, and then nothing can wake the thread.
constexpr auto kLongestSleep = 1s;
constexpr auto kFirstLook = 500ms;
constexpr size_t kStackBytes = 1 << 20;

bool has_living_root() {
  const pid_t root = sys::JobMark::own().live_root();
  return root != 0 && root != sys::own_pid();
}

// Those of hkc-restart override the image's, and new images go beside the old one.
void adopt_settings(const host::Restarted& restart, const std::string& image) {
  Assignments assignments{"HKC_DIR=" + store::home_folder(image), "HKC_FAULT=none", "HKC_NODE=auto"};
  for (const auto& [name, value] : restart.values) assignments.push_back(name + "=" + value);
  Result<Settings> changed = apply_settings(settings(), assignments);
  if (changed) {
    // HKC_GRACE may have given the job one.
    if (changed->exit_signal == 0 && changed->grace.count() != 0)
      changed->exit_signal = host::job_settings().exit_signal;
    replace_settings(*changed);
  } else {
    log_warning("the image's settings stay as they were: {}", changed.error().message());
  }
}

}  // namespace

Service::Service(bool first)
    : run_(first),
      job_(run_, first),
      steps_(first),
      next_look_(Clock::now() + kFirstLook),
      pid_(getpid()),
      is_member_(!first && (has_living_root() || !job_.may_outlive_root())) {
  if (is_member_) {
    host::set_member_thread(host::MemberThread::unprepared);
  } else {
    become_root();
  }
}

void Service::become_root() {
  if (!sys::JobMark::own().is_root(sys::own_pid())) sys::JobMark::begin_job();
  job_.note_root();
  schedule_interval();
  grace_.start();
  triggers_.claim();
  is_member_ = false;
}

// The checkpoint thread does the rest, when it sees the mark.
void Service::stand_alone() {
  if (!is_member_) return;
  sys::JobMark::begin_job();
  for (channel_.wake(); is_member_ && thread_;) std::this_thread::sleep_for(1ms);
}

void Service::expect_mpi_job() {
  stand_alone();
  rank_.expect();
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
  stand_alone();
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
  if (!is_member_) rehearsal_.report_if_missed();
  while (busy_ && thread_ && !pthread_equal(*thread_, pthread_self())) std::this_thread::sleep_for(2ms);
  report_exit_for_vote();
}

void Service::pause_for_exec() {
  ++execs_;
  channel_.wake();
  for (int naps = 0; thread_ && !stands_by_; naps = std::min(naps + 1, 100))
    sys::nap(naps < 100 ? sys::kMillisecond / 10 : 10 * sys::kMillisecond);
}

void Service::resume_after_exec() {
  if (--execs_ != 0) return;
  while (stands_by_ && execs_ == 0) sys::nap(sys::kMillisecond / 10);
}

void Service::stand_by_for_exec() {
  const SignalsBlocked blocked;
  if (triggers_.pending()) return;
  for (stands_by_ = true; execs_ != 0;) sys::nap(sys::kMillisecond / 10);
  stands_by_ = false;
}

void Service::serve() {
  host::mark_own_thread();
  pthread_setname_np(pthread_self(), "hkc");
  triggers_.unblock();
  while (!stopping_) {
    keep_channel_open();
    if (const Status acted = attempt([&] { act(); }); !acted) log_error("{}", acted.error().message());
    if (!exiting_) triggers_.give_back_exit_signal();
    if (program_waits_for_vote()) continue;
    // wait_for() may have swallowed the wake-up for these.
    if (stopping_ || asked_ || triggers_.pending() || api_.has_requests() || rank_.pending() ||
        membership_.is_asked() || suspender_.is_asked() || steps_.is_summoned())
      continue;
    // The new program would know nothing of a suspension, and take the GPU.
    if (execs_ != 0 && !device_.is_suspended()) {
      stand_by_for_exec();
      continue;
    }
    sleep(rank_.fd(),
          is_member_ ? next_look_ : std::min({next_by_the_clock(), next_look_, rehearsal_.deadline()}));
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
  history::poll_as_sign_of_life(fds, std::chrono::nanoseconds(pause).count());
  return fds[1].revents != 0;
}

void Service::answer_clients(bool writing) {
  while (const std::optional<Channel::Message> message = channel_.receive()) {
    if (is_member_ && membership_.take_message(*message)) continue;
    if (message->verb == Verb::warn) {
      log_warning("{}", printable(message->argument));
    } else if (!wrapped_programs().empty()) {
      channel_.reply(message->from, Answer::wrapper, "");
    } else if (suspender_.take_message(*message)) {
      continue;
    } else if (message->verb == Verb::status && is_member_) {
      channel_.reply(message->from, Answer::done,
                     describe_member(suspender_.time_suspended(), membership_.sequence().blockers()));
    } else if (message->verb == Verb::prepare) {
      channel_.reply(message->from, Answer::refused, encode(MembersRefusal{error("it is a job of its own")}));
    } else if (message->verb == Verb::status) {
      channel_.reply(message->from, Answer::done,
                     describe_status(run_.identity(), last_checkpoint_, writing, suspender_.time_suspended(),
                                     sequence_.blockers()));
    } else if (message->verb == Verb::checkpoint || message->verb == Verb::checkpoint_and_exit) {
      waiting_.push_back(message->from);
      merge(asked_, Request{.exit = message->verb == Verb::checkpoint_and_exit || settings().exit});
    } else if (message->verb == Verb::notice) {
      log_info("HKC_WATCH's command reports a notice");
      waiting_.push_back(message->from);
      merge(asked_, Request{.exit = true, .urgent = true});
    } else if (message->verb == Verb::join && steps_.is_task() && !api_.uses_snapshots()) {
      steps_.note_summons();
    } else if (message->verb == Verb::end) {
      end_process(128 + SIGKILL);
    } else if (!message->reply && message->verb != Verb::release) {
      channel_.reply(message->from, Answer::refused, "the program's libhkc.so does not know this request");
    }
  }
}

// Signals are looked at after the channel has been emptied, so none is missed. Whatever is due shares one
// checkpoint.
void Service::act() {
  if (is_member_ && !has_living_root() && job_.may_outlive_root()) become_root();
  answer_clients(false);
  attend_to_vote();
  if (is_member_) return act_as_member();
  serve_suspender();
  watcher_.keep_running(channel_, run_.identity().start_folder);
  grace_.look();
  triggers_.drop_before(rank_.echoes_until());
  const std::optional<Request> signalled = triggers_.take();
  const bool rehearsing = rehearsal_.take_if_due(uses_cuda_) && rank_.speaks() && !steps_.leaves_to_script();
  std::optional<Request> request = std::exchange(asked_, std::nullopt);
  merge(request, signalled);
  if (is_voted_on() && witness_->turnstile().has_stopped()) merge(request, Request{});
  const bool by_api = api_.take_requests();
  const bool history_is_full = triggers_.history_is_full() && !api_.uses_snapshots();
  if (by_api || rehearsing || history_is_full || Clock::now() >= next_by_the_clock())
    merge(request, Request{});
  steps_.add_summons(request);
  const Status opened = rank_.meet(run_, request, signalled.has_value());
  if (!request) return look_for_blockers();

  steps_.choose_levels();
  triggers_.forget_full_history();
  request->prefers_delta = !request->exit && grace_.wants_deltas();
  was_asked_while_suspended_ = device_.is_suspended();
  served_ = std::exchange(waiting_, {});
  if (!opened) {
    refused(opened.error());
    api_.settle(outcome_);
  } else if (const std::vector<control::Endpoint> programs = wrapped_programs(); by_api || programs.empty()) {
    is_voted_on() ? checkpoint_for_vote(*request, by_api) : checkpoint(*request, by_api);
    if (steps_.job_is_stopping()) triggers_.forget_exit_signal();
    if (rehearsing && !last_image_.empty()) Rehearsal::check(last_image_);
  } else {
    tell_clients(Answer::wrapper, "");
    // They keep their own intervals, and rehearse by themselves.
    if (signalled && pass_on(*signalled, programs)) triggers_.forget_exit_signal();
  }
  schedule_interval();
  grace_.tried();
}

// A suspended job gets no further, so one image of it is enough. A program that takes snapshots needs its GPU
// for that.
Service::Clock::time_point Service::next_by_the_clock() const {
  if (device_.is_suspended() && (was_asked_while_suspended_ || api_.uses_snapshots()))
    return Clock::time_point::max();
  return api_.uses_snapshots() ? next_interval_ : std::min(next_interval_, grace_.due());
}

void Service::serve_suspender() {
  // The hashes for a vote need the GPU.
  if (!suspender_.is_asked() || program_waits_for_vote()) return;
  was_asked_while_suspended_ = was_asked_while_suspended_ && device_.is_suspended();
  busy_ = true;  // A program that is let go may exit at once, and the answer must be sent before that.
  const Status served = attempt([&] { suspender_.serve(!is_member_); });
  busy_ = false;
  served.value();
}

bool Service::can_be_saved() const {
  return !settings().exit && !api_.uses_snapshots() && sequence_.blockers().empty();
}

void Service::look_for_blockers() {
  if (Clock::now() < next_look_) return;
  next_look_ = Clock::now() + kLongestSleep;
  if (exiting_ || api_.uses_snapshots() || !rank_.warns() || !wrapped_programs().empty()) return;
  steps_.choose_levels();
  next_look_ = Clock::now() + watch_.look(is_member_ ? membership_.sequence() : sequence_);
}

void Service::serve_root() {
  serve_suspender();
  membership_.take_part();
}

void Service::act_as_member() {
  serve_root();
  std::optional<Request> request = std::exchange(asked_, std::nullopt);
  if (api_.take_requests()) merge(request, Request{});
  if (!request) return look_for_blockers();
  served_ = std::exchange(waiting_, {});
  const Result<std::string> image = membership_.ask_root(request->exit);
  tell_clients(image ? Answer::done : Answer::refused, image ? *image : image.error().message());
  api_.settle(image ? Status() : image.error());
}

void Service::serve_briefly() {
  sleep(-1, Clock::now() + 100ms);
  answer_clients(false);
}

void Service::member_restarted(const host::Restarted& restart) {
  pid_ = getpid();
  served_.clear();
  adopt_settings(restart, restart.values.at(host::kImageKey));
  suspender_.restarted();
  keep_channel_open();
}

// Returns false if one has refused. Only an urgent request waits to hear that.
bool Service::pass_on(const Request& request, const std::vector<control::Endpoint>& programs) {
  std::vector<control::Call> calls;
  for (const control::Endpoint& program : programs) {
    auto call = control::Call::send(program, request.exit ? Verb::checkpoint_and_exit : Verb::checkpoint);
    call ? calls.push_back(std::move(*call)) : refused(call.error());
  }
  const auto refuses = [&](const control::Call& call) {
    const Result<control::Reply> reply = call.await([&] { answer_clients(false); });
    return reply && reply->answer == Answer::refused;
  };
  return calls.size() == programs.size() && (!request.urgent || std::ranges::count_if(calls, refuses) == 0);
}

void Service::tell_clients(Answer answer, const std::string& text) {
  for (const control::Address& client : served_) channel_.reply(client, answer, text);
  served_.clear();
}

void Service::schedule_interval() {
  const std::chrono::milliseconds interval = job_.interval();
  next_interval_ =
      interval.count() == 0 || steps_.leaves_to_script() ? Clock::time_point::max() : Clock::now() + interval;
}

std::vector<control::Endpoint> Service::wrapped_programs() const {
  return uses_cuda_ || rank_.involved() || is_member_ ? std::vector<control::Endpoint>() : find_jobs_below();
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
  suspender_.saved();
  outcome_ = {};
  tell_clients(Answer::done, image);
}

bool Service::is_in_the_way(const Draft& draft) const {
  return (triggers_.exit_is_pending() || (asked_ && asked_->urgent)) && grace_.is_in_the_way(draft);
}

void Service::refused(const Refusal& refusal) {
  rank_.end_if_proxy_is_lost();
  const Error& why = refusal.agreed;
  const std::string reason =
      why.advice.empty() ? why.what + "; the program runs on, so ask again later" : why.message();
  last_checkpoint_ = "refused: " + reason;
  outcome_ = why;
  watch_.already_told(refusal.own);
  if (rank_.speaks() && !steps_.leaves_to_script()) log_error("checkpoint refused: {}", reason);
  tell_clients(Answer::refused, reason);
}

void Service::restarted(const host::Restarted& restart) {
  const std::string& image = restart.values.at(host::kImageKey);
  pid_ = getpid();
  if (!sys::JobMark::own().is_root(sys::own_pid())) sys::JobMark::begin_job();
  served_.clear();
  adopt_settings(restart, image);
  steps_.restarted(restart);
  job_.restarted(run_.identity());
  outcome_ = {};
  triggers_.claim();
  rejoin_vote(restart);
  last_checkpoint_ = image + " (restarted from it)";
  next_look_ = Clock::now() + kFirstLook;
  grace_.start();
  suspender_.restarted();
  keep_channel_open();
}

}  // namespace hkc::checkpoint
