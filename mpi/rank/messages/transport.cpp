#include "mpi/rank/messages/transport.h"

#include <cstring>

#include "mpi/rank/data/device.h"
#include "mpi/rank/entry.h"

namespace hkc::mpi {
namespace {

static_assert(sizeof(Packet) <= Conduit::kMostHeadingBytes);

// Messages of up to kMostEager go at once while the receiver holds less than kCredit of them unreceived.
// Those of up to kAlwaysEager always do, as under Open MPI.
constexpr size_t kAlwaysEager = 4 << 10;
constexpr size_t kMostEager = 1 << 20;
constexpr size_t kCredit = 2 << 20;

}  // namespace

Send::Send(Communicator& on, const Buffer& buffer, bool copy) : Request(&on) {
  if (buffer.bytes() == 0) return;
  const char* bytes = copy ? nullptr : buffer.packed();
  if (bytes == nullptr) {
    storage = uninitialised(buffer.bytes());
    buffer.pack(storage.get());
    bytes = storage.get();
  }
  unsent = {bytes, buffer.bytes()};
}

void Receive::cancel() { transport->cancel(*this); }

void Receive::begin(const Packet& packet) {
  size_ = packet.size;
  status = {packet.envelope.source, packet.envelope.tag, MPI_SUCCESS, 0, std::min(size_, buffer.bytes())};
  if (size_ > buffer.bytes()) note({MPI_ERR_TRUNCATE, "the message is longer than its buffer"});
}

bool Receive::accept(std::string_view bytes) {
  const size_t wanted = status._ucount;
  const size_t offset = std::min(arrived_, wanted);
  arrived_ += bytes.size();
  done = arrived_ == size_;
  const char* whole = bytes.data();
  if (char* direct = buffer.packed()) {
    bytes.copy(direct + offset, wanted - offset);
    return done;
  }
  if (bytes.size() != size_) {
    if (!storage_) storage_ = uninitialised(wanted);
    bytes.copy(storage_.get() + offset, wanted - offset);
    whole = storage_.get();
  }
  try {
    if (done && wanted != 0) buffer.unpack(whole, wanted);
  } catch (const Fault& failure) {
    note(failure);
  }
  return done;
}

Transport::Transport() : peers_(conduit_.size()) { watch_for_cuda(conduit_.uses_cuda()); }

void Transport::send(Send& send, int peer, const Envelope& envelope, bool synchronous) {
  const size_t size = send.unsent.size();
  size_t& credit_used = peers_[peer].credit_used;
  if (!synchronous && (size <= kAlwaysEager || (size <= kMostEager && credit_used + size <= kCredit))) {
    if (size > kAlwaysEager) credit_used += size;
    queue({peer, {Packet::Kind::eager, envelope, size}, &send});
  } else {
    ++unclaimed_;
    ++send.references;  // Until it is claimed.
    queue({peer, {Packet::Kind::offer, envelope, size, reinterpret_cast<uintptr_t>(&send)}});
  }
}

bool Transport::is_behind(int peer) const {
  return unclaimed_ != 0 || !backlogged_.empty() || peers_[peer].credit_used > kCredit / 4;
}

void Transport::queue(Outgoing outgoing) {
  std::list<Outgoing>& queued = peers_[outgoing.peer].queued;
  if (!queued.empty() || !write(outgoing)) put_off(queued, std::move(outgoing));
}

void Transport::put_off(std::list<Outgoing>& list, Outgoing outgoing) {
  if (std::ranges::count(backlogged_, outgoing.peer) == 0) backlogged_.push_back(outgoing.peer);
  list.push_back(std::move(outgoing));
  // This thread may never call again, while another one waits.
  if (Turn::needed) conduit_.wire().announce();
}

bool Transport::write(Outgoing& outgoing) {
  std::string_view nothing;
  std::string_view& unsent = outgoing.send ? outgoing.send->unsent : nothing;
  const std::string_view heading(reinterpret_cast<const char*>(&outgoing.packet), sizeof(Packet));
  const auto if_full =
      outgoing.packet.kind == Packet::Kind::data ? Conduit::IfFull::wait : Conduit::IfFull::detour;
  do {
    if (outgoing.peer == conduit_.rank()) {
      take_packet(outgoing.peer, outgoing.packet, std::exchange(unsent, {}));
      if (Turn::needed) conduit_.wire().announce();
    } else if (!conduit_.write(outgoing.peer, heading, unsent, if_full)) {
      return false;
    }
    if (outgoing.packet.kind == Packet::Kind::eager) outgoing.packet.kind = Packet::Kind::more;
  } while (!unsent.empty());
  if (outgoing.send) outgoing.send->done = true;
  return true;
}

// Returns whether anything was completed. A peer whose ring is full holds up no other.
bool Transport::flush() {
  bool completed = false;
  for (size_t index = 0; index < backlogged_.size();) {
    Peer& peer = peers_[backlogged_[index]];
    for (auto* list : {&peer.queued, &peer.streams}) {
      for (; !list->empty() && write(list->front()); list->pop_front()) completed = true;
      if (!list->empty()) break;
    }
    if (peer.queued.empty() && peer.streams.empty()) {
      backlogged_.erase(backlogged_.begin() + static_cast<ptrdiff_t>(index));
    } else {
      ++index;
    }
  }
  if (completed && Turn::needed) conduit_.wire().announce();
  return completed;
}

void Transport::receive(Receive& receive, const Pattern& pattern) {
  if (const Ref<Message> message = find(pattern, *receive.communicator, true))
    return match(*message, receive);
  receive.pattern = pattern;
  receive.age = ++clock_;
  (pattern.peer == MPI_ANY_SOURCE ? wildcards_ : peers_[pattern.peer].posted).emplace_back(&receive);
}

void Transport::cancel(Receive& receive) {
  auto& posted = receive.pattern.peer == MPI_ANY_SOURCE ? wildcards_ : peers_[receive.pattern.peer].posted;
  if (posted.remove_if([&](const Ref<Receive>& each) { return each.get() == &receive; }) == 0) return;
  receive.status._cancelled = 1;
  receive.done = true;
  conduit_.wire().announce();  // Another thread may be waiting for it.
}

Ref<Message> Transport::find(const Pattern& pattern, const Communicator& on, bool remove) {
  std::optional<std::list<Ref<Message>>::iterator> oldest;
  const auto search = [&](int peer) {
    auto& messages = peers_[peer].unexpected;
    const auto found = std::ranges::find_if(
        messages, [&](const auto& each) { return pattern.takes(each->packet.envelope); });
    if (found != messages.end() && (!oldest || (*found)->age < (**oldest)->age)) oldest = found;
  };
  if (pattern.peer != MPI_ANY_SOURCE) {
    search(pattern.peer);
  } else {
    for (const int peer : on.peers()) search(peer);
  }
  if (!oldest) return {};
  Ref<Message> message = **oldest;
  if (remove) peers_[message->peer].unexpected.erase(*oldest);
  return message;
}

void Transport::match(Message& message, Receive& receive) {
  if (Peer& peer = peers_[message.peer]; peer.keeping.get() == &message) peer.keeping = {};
  start_receiving(message.peer, message.packet, message.bytes, receive);
}

void Transport::start_receiving(int from, const Packet& packet, std::string_view bytes, Receive& receive) {
  Peer& peer = peers_[from];
  receive.begin(packet);
  if (packet.kind == Packet::Kind::offer) {
    peer.claimed.emplace_back(&receive);
    return queue({from, {.kind = Packet::Kind::claim, .offer = packet.offer}});
  }
  if (!receive.accept(bytes)) peer.filling = &receive;
  if (packet.size > kAlwaysEager) peer.credit_owed += packet.size;
  if (peer.credit_owed >= kCredit / 4)
    queue({from, {.kind = Packet::Kind::credit, .size = std::exchange(peer.credit_owed, 0)}});
}

// The one that was posted first.
Ref<Receive> Transport::take_posted(int from, const Envelope& envelope) {
  const auto takes = [&](const Ref<Receive>& each) { return each->pattern.takes(envelope); };
  auto* list = &peers_[from].posted;
  auto found = std::ranges::find_if(*list, takes);
  const auto wildcard = std::ranges::find_if(wildcards_, takes);
  if (wildcard != wildcards_.end() && (found == list->end() || (*wildcard)->age < (*found)->age)) {
    list = &wildcards_;
    found = wildcard;
  }
  if (found == list->end()) return {};
  Ref<Receive> receive = std::move(*found);
  list->erase(found);
  return receive;
}

void Transport::take_message(int from, const Packet& packet, std::string_view bytes) {
  if (const Ref<Receive> receive = take_posted(from, packet.envelope))
    return start_receiving(from, packet, bytes, *receive);
  const Ref<Message>& message = peers_[from].unexpected.emplace_back(new Message);
  message->peer = from;
  message->packet = packet;
  message->age = ++clock_;
  if (packet.kind == Packet::Kind::offer) return;
  message->bytes.reserve(packet.size);
  message->bytes = bytes;
  if (bytes.size() < packet.size) peers_[from].keeping = message;
}

void Transport::take(int from, std::string_view record) {
  if (from < 0) {
    answer_ += record;
    answered_ = from == Record::kCall;
    return;
  }
  Packet packet;
  std::memcpy(&packet, record.data(), sizeof packet);
  take_packet(from, packet, record.substr(sizeof packet));
}

void Transport::take_packet(int from, const Packet& packet, std::string_view bytes) {
  Peer& peer = peers_[from];
  switch (packet.kind) {
    case Packet::Kind::eager:
    case Packet::Kind::offer: take_message(from, packet, bytes); break;
    case Packet::Kind::more:
      if (peer.keeping) {
        peer.keeping->bytes += bytes;
        if (peer.keeping->bytes.size() == peer.keeping->packet.size) peer.keeping = {};
      } else if (peer.filling->accept(bytes)) {
        peer.filling = {};
      }
      break;
    case Packet::Kind::claim: {
      auto* claimed = reinterpret_cast<Send*>(packet.offer);
      put_off(peer.streams, {from, {.kind = Packet::Kind::data}, claimed});
      --claimed->references;
      --unclaimed_;
      break;
    }
    case Packet::Kind::data:
      if (peer.claimed.front()->accept(bytes)) peer.claimed.pop_front();
      break;
    case Packet::Kind::credit: peer.credit_used -= packet.size; break;
  }
}

void Transport::run(Task& task) {
  task.advance();
  if (!task.done) tasks_.emplace_back(&task);
}

void Transport::progress(Caller caller) {
  conduit_.read([&](int from, std::string_view record) { take(from, record); });
  for (bool moved = true; moved;) {
    moved = flush();
    for (const Ref<Task>& task : tasks_) {
      if (caller == Caller::app || task->runs_in_background) moved |= task->advance();
    }
    std::erase_if(tasks_, [](const Ref<Task>& task) { return task->done; });
  }
}

std::string Transport::call_proxy(std::string_view call) {
  wait_until([&] { return !calling_; });
  calling_ = true;
  while (!call.empty()) wait_until([&] { return conduit_.write_call(call); });
  wait_until([&] { return answered_; });
  calling_ = answered_ = false;
  conduit_.wire().announce();
  return std::exchange(answer_, {});
}

}  // namespace hkc::mpi
