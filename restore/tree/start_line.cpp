#include "restore/tree/start_line.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <vector>

#include "src/base/settings/settings.h"
#include "src/host/records/tree.h"

namespace hkc::restore {
namespace {

void say(int line, std::string_view text) { send(line, text.data(), text.size(), MSG_NOSIGNAL); }

void order(const Message& member, StartStep step) {
  say(member.passed.get(), std::string(1, static_cast<char>(step)));
}

std::string hear(int line) {
  std::string text(4096, '\0');
  text.resize(std::max<ssize_t>(TEMP_FAILURE_RETRY(recv(line, text.data(), text.size(), 0)), 0));
  return text;
}

void bring_to_the_line(const Channel& channel, size_t processes, std::vector<Message>& members) {
  while (members.size() < processes) {
    Message message = channel.receive();
    if (message.kind == Message::Kind::failed) fail({message.text});
    if (message.kind != Message::Kind::member || !message.passed)
      fail(error("a process died while the job was loaded").advise("is there enough memory?"));
    members.push_back(std::move(message));
  }
  for (const StartStep step : {StartStep::lead_groups, StartStep::join_groups, StartStep::take_over}) {
    for (const Message& member : members) {
      order(member, step);
      const std::string answer = hear(member.passed.get());
      if (answer == std::string(1, host::kReadyAtStartLine)) continue;
      fail(error("{}: {}", member.text, answer.empty() ? "it ended before the job could start" : answer));
    }
  }
}

}  // namespace

StartLine::StartLine(Channel& channel, const std::string& who) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
    fail(os_error("cannot make a socket pair"));
  const Fd ours(ends[0]);
  const Fd theirs(ends[1]);
  channel.send(Message::Kind::member, who, theirs.get());
  socket_.reset(dup3(ours.get(), channel.release(), O_CLOEXEC));
}

void StartLine::await(StartStep step) const {
  if (hear(fd()) != std::string(1, static_cast<char>(step))) _exit(kExitFailure);
}

void StartLine::done() const { say(fd(), std::string(1, host::kReadyAtStartLine)); }

void StartLine::give_up(const Error& why) const {
  say(fd(), why.message());
  _exit(kExitFailure);
}

void start_together(const Channel& channel, size_t processes) {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
  std::vector<Message> members;
  const Status ready = attempt([&] { bring_to_the_line(channel, processes, members); });
  for (const Message& member : members)
    ready ? order(member, StartStep::run) : static_cast<void>(shutdown(member.passed.get(), SHUT_WR));
  if (ready) return;
  // The files are put back next, and must be nobody's by then.
  for (const Message& member : members) {
    while (!hear(member.passed.get()).empty()) {
    }
  }
  fail(ready.error());
}

}  // namespace hkc::restore
