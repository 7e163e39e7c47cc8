#include "restore/launch.h"

#include <poll.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "restore/app.h"
#include "restore/terminal/terminal.h"
#include "restore/tree/start_line.h"
#include "src/base/process/relay.h"
#include "src/base/settings/settings.h"
#include "src/host/restart/ipc.h"
#include "src/host/restart/streams.h"
#include "src/host/stopped/process/signals.h"
#include "src/sys/signals.h"

namespace hkc::restore {
namespace {

using sys::signal_bit;

constexpr sys::SignalSet kAll = sys::kAllSignals;

}  // namespace

void hold_signals() {
  signal(SIGCHLD, SIG_DFL);
  sys::set_signal_mask(
      ~(signal_bit(SIGINT) | signal_bit(SIGTERM) | signal_bit(SIGHUP) | signal_bit(SIGQUIT)));
}

Launch::Launch(CheckedImage& checked)
    : files_(*checked.files), starters_(checked.tree ? checked.tree->starters() : 0) {
  Message message = start(checked, true);
  if (message.kind == Message::Kind::no_namespaces) {
    log_debug("no namespaces ({})", message.text);
    if (!checked.reader.manifest().translates_ids) why_no_namespaces_ = message.text;
    reap_child();
    message = start(checked, false);
  }
  if (message.kind == Message::Kind::loaded) {
    app_ = message.sender;
    return;
  }
  reap_child();
  if (message.kind == Message::Kind::failed) fail({message.text});
  fail(error("the process that was loading {} died", checked.path).advise("is there enough memory?"));
}

Message Launch::start(CheckedImage& checked, bool in_namespaces) {
  auto [ours, theirs] = Channel::make_pair();
  Namespaces namespaces;
  const uint32_t flags = is_in_foreground() ? uint32_t{host::kInForeground} : 0;
  const sys::SignalSet mask = sys::set_signal_mask(kAll);
  child_ = in_namespaces ? namespaces.fork_init(checked.reader.manifest().translates_ids) : fork();
  if (child_ == 0) {
    ours.close();
    if (in_namespaces) become_init(checked, theirs, namespaces, flags);
    become_app(checked, theirs, flags);
  }
  sys::set_signal_mask(mask);
  if (child_ < 0 && in_namespaces) return {Message::Kind::no_namespaces, "they are not allowed here"};
  if (child_ < 0) fail(os_error("cannot start a process"));
  theirs.close();
  channel_.emplace(std::move(ours));
  return channel_->receive();
}

int Launch::reap_child() {
  int status = W_EXITCODE(kExitFailure, 0);
  if (child_ > 0) waitpid(child_, &status, 0);
  return status;
}

void Launch::abandon() {
  channel_.reset();
  reap_child();
  files_.roll_back();
}

void Launch::supervise() {
  if (!why_no_namespaces_.empty()) {
    log_warning(
        "no namespaces ({}), so the program gets a new pid; a recursive mutex or write lock that it held "
        "at the checkpoint will fail",
        why_no_namespaces_);
  }
  sys::set_signal_mask(kAll);
  const bool had_terminal = is_in_foreground();
  terminal_.emplace(files_.terminal_modes()).set_modes();
  files_.close_shared_windows();
  channel_->send(Message::Kind::go);
  // An app that closes one of these means its reader or writer to notice. A file has none, and a roll-back
  // must move its offset.
  close(STDIN_FILENO);
  if (!host::files::writes_at_end(STDOUT_FILENO)) close(STDOUT_FILENO);
  if (starters_ != 0) start_job();
  const int status = await_end();
  if (had_terminal) take_terminal_back();
  terminal_->put_modes_back();
  host::files::tidy_ipc_registries();
  if (!has_taken_over_ || status == W_EXITCODE(kExitFailure, 0)) files_.roll_back();
  end_like(status);
}

void Launch::start_job() {
  const Status started = attempt([&] { start_together(*channel_, starters_); });
  has_taken_over_ = static_cast<bool>(started);
  if (started) return;
  log_error("the restart failed: {}", started.error().message());
  abandon();
  terminal_->put_modes_back();
  _exit(kExitFailure);
}

int Launch::await_end() {
  sigset_t all;
  sigfillset(&all);
  const Fd signals(signalfd(-1, &all, SFD_CLOEXEC));
  const bool under_init = app_ != child_;
  pollfd sources[] = {{signals.get(), POLLIN, 0}, {channel_->fd(), POLLIN, 0}};
  for (;;) {
    int status = 0;
    if (sources[1].fd < 0 && waitpid(child_, &status, WNOHANG) == child_) return status;
    poll(sources, std::size(sources), -1);
    if (sources[1].revents) {
      const Message message = channel_->receive();
      has_taken_over_ |= message.kind == Message::Kind::taking_over;
      // With no init, this is the last that the channel carries.
      if (!under_init) sources[1].fd = -1;
      if (!under_init || message.kind == Message::Kind::taking_over) continue;
      if (message.kind != Message::Kind::outlived) status = reap_child();
      return message.kind == Message::Kind::closed ? status : std::stoi(message.text);
    }
    signalfd_siginfo info = {};
    if (sources[0].revents == 0 || read(signals.get(), &info, sizeof info) <= 0) continue;
    if (info.ssi_signo == SIGCONT) terminal_->set_modes();
    if (info.ssi_signo != SIGCHLD)
      relay_signal(app_, info.ssi_signo, info.ssi_code, {.sival_ptr = reinterpret_cast<void*>(info.ssi_ptr)});
  }
}

}  // namespace hkc::restore
