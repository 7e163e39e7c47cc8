#include "src/host/stopped/tree/link.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <cstddef>

#include "src/host/stopped/common/family.h"
#include "src/sys/syscall.h"
#include "src/sys/text.h"
#include "src/sys/time.h"

namespace hkc::host::tree {
namespace {

// The kernel's limit for one message.
constexpr size_t kDescriptorBatch = 253;
constexpr int kStreamSocket = SOCK_STREAM | SOCK_CLOEXEC;

struct Header {
  Step step;
  uint32_t unused;
  uint64_t size;
};

size_t padded(size_t size) { return sys::round_up(size, sizeof(uint64_t)); }

// An abstract one, which leaves no file.
Fd socket_at(uint64_t address, long bind_or_connect) {
  sockaddr_un name{.sun_family = AF_UNIX};
  const size_t length =
      sys::format_into(std::span(name.sun_path).subspan(1), "hkc-tree-{}", {sys::in_hex(address)});
  Fd socket(static_cast<int>(sys::call(SYS_socket, AF_UNIX, kStreamSocket, 0)));
  if (sys::call(bind_or_connect, socket.get(), &name, offsetof(sockaddr_un, sun_path) + 1 + length) != 0)
    return {};
  return socket;
}

struct DescriptorMessage {
  explicit DescriptorMessage(size_t count) { header.msg_controllen = CMSG_LEN(count * sizeof(int)); }
  DescriptorMessage(const DescriptorMessage&) = delete;
  DescriptorMessage& operator=(const DescriptorMessage&) = delete;
  ~DescriptorMessage() = default;

  char byte = 0;
  iovec data{&byte, 1};
  alignas(cmsghdr) char control[CMSG_SPACE(kDescriptorBatch * sizeof(int))] = {};
  msghdr header{.msg_iov = &data, .msg_iovlen = 1, .msg_control = control};

  cmsghdr* first() { return reinterpret_cast<cmsghdr*>(control); }
};

}  // namespace

std::string_view Message::text() {
  uint64_t size = 0;
  if (taken_ >= bytes_.size()) return {};
  std::memcpy(&size, &bytes_[taken_], sizeof size);
  const std::string_view part = bytes_.bytes().substr(taken_ + sizeof size, size);
  taken_ += sizeof size + padded(size);
  return part;
}

Fd Link::listen(uint64_t address) {
  Fd socket = socket_at(address, SYS_bind);
  return sys::call(SYS_listen, socket.get(), SOMAXCONN) == 0 ? std::move(socket) : Fd();
}

Fd Link::connect(uint64_t address) { return socket_at(address, SYS_connect); }

bool Link::make_pair(Fd& one, Fd& other) {
  int ends[2];
  if (sys::call(SYS_socketpair, AF_UNIX, kStreamSocket, 0, ends) != 0) return false;
  one.reset(ends[0]);
  other.reset(ends[1]);
  return true;
}

bool Link::lost() {
  if (member_ == 0)
    return refusal_->because("try again", "the process that collects the job's state has died");
  return refusal_->because("try again", "process {} ended during the checkpoint", member_);
}

bool Link::await_input() {
  constexpr int kLookUpMilliseconds = 100;
  for (pollfd input{fd(), POLLIN, 0};
       is_watched_ && sys::call(SYS_poll, &input, 1, kLookUpMilliseconds) == 0;) {
    if (facts_of(member_).value_or(ProcessFacts{}).is_stopped())
      return refusal_->because("try again", "process {} was stopped during the checkpoint", member_);
  }
  return true;
}

bool Link::read(void* data, size_t size) {
  for (size_t done = 0; done < size;) {
    if (!await_input()) return false;
    const long got = sys::call(SYS_read, fd(), static_cast<char*>(data) + done, size - done);
    if (got <= 0 && got != -EINTR) return lost();
    done += std::max(got, 0L);
  }
  return true;
}

bool Link::write(const void* data, size_t size) {
  for (size_t done = 0; done < size;) {
    const long sent =
        sys::call(SYS_sendto, fd(), static_cast<const char*>(data) + done, size - done, MSG_NOSIGNAL, 0, 0);
    if (sent < 0 && sent != -EINTR) return false;
    done += std::max(sent, 0L);
  }
  return true;
}

bool Link::send(Step step, std::initializer_list<std::string_view> parts) {
  sys::MappedVector<char> body;
  for (const std::string_view part : parts) {
    const uint64_t size = part.size();
    body.append(bytes_of_one(size));
    body.append(part);
    body.resize(padded(body.size()));
  }
  if (body.failed()) return refusal_->failed_to("describe a process", -ENOMEM);
  const Header header{step, 0, body.size()};
  if (write(&header, sizeof header) && write(body.data(), body.size())) return true;
  // The other end may have said why it went.
  return step != Step::refusal && receive(Step::refusal);
}

bool Link::receive(Step step, Message& message) {
  Header header{};
  if (!read(&header, sizeof header)) return false;
  message.taken_ = 0;
  if (!message.bytes_.resize(header.size)) return refusal_->failed_to("describe a process", -ENOMEM);
  if (!read(message.bytes_.data(), header.size)) return false;
  if (header.step != Step::refusal) return header.step == step || lost();
  const auto theirs = message.one<Refusal>();
  if (member_ == 0) return refusal_->like(theirs, "");
  const ProcessFacts facts = facts_of(member_).value_or(ProcessFacts{});
  return refusal_->like(theirs, sys::FixedText<64>("process {} ({}): ", member_, facts.name.view()).view());
}

bool Link::receive(Step step) {
  Message empty;
  return receive(step, empty);
}

void Link::send_refusal() {
  if (socket_ && *refusal_) send(Step::refusal, {bytes_of_one(*refusal_)});
}

void Link::await_end() {
  char ignored = 0;
  while (sys::call(SYS_read, fd(), &ignored, 1) > 0) {
  }
}

bool Link::send_descriptors(std::span<const int> fds) {
  // The kernel limits how many descriptors a user has on their way, and the receiver lowers that count.
  constexpr int kMostNaps = 1000;
  for (int naps = 0; !fds.empty();) {
    const std::span<const int> batch = fds.first(std::min(fds.size(), kDescriptorBatch));
    DescriptorMessage message(batch.size());
    *message.first() = {message.header.msg_controllen, SOL_SOCKET, SCM_RIGHTS};
    std::memcpy(CMSG_DATA(message.first()), batch.data(), batch.size_bytes());
    const long sent = sys::call(SYS_sendmsg, fd(), &message.header, MSG_NOSIGNAL);
    if (sent == -ETOOMANYREFS && ++naps < kMostNaps) {
      sys::nap(sys::kMillisecond);
      continue;
    }
    if (sent < 0) return refusal_->failed_to("pass a descriptor on", sent);
    fds = fds.subspan(batch.size());
  }
  return true;
}

bool Link::receive_descriptors(size_t count, sys::MappedVector<int>& fds) {
  while (count > 0) {
    const size_t batch = std::min(count, kDescriptorBatch);
    DescriptorMessage message(batch);
    if (!await_input()) return false;
    if (sys::call(SYS_recvmsg, fd(), &message.header, MSG_CMSG_CLOEXEC) <= 0) return lost();
    if ((message.header.msg_flags & MSG_CTRUNC) != 0)
      return refusal_->because("raise the hard limit with ulimit -n",
                               "the job's processes have more descriptors than one process may");
    if (message.first()->cmsg_len != CMSG_LEN(batch * sizeof(int))) return lost();
    if (!fds.append({reinterpret_cast<const int*>(CMSG_DATA(message.first())), batch}))
      return refusal_->failed_to("describe a process", -ENOMEM);
    count -= batch;
  }
  return true;
}

}  // namespace hkc::host::tree
