#include "mpi/proxy/coordinator.h"

#include <sys/mman.h>

#include "src/base/bytes.h"
#include "src/group/refusal.h"

namespace hkc::mpi::proxy {

using ranks::Verb;

namespace {

template <class Part>
Part* map_part(const Fd& wire, size_t offset) {
  void* memory = mmap(nullptr, sizeof(Part), PROT_READ | PROT_WRITE, MAP_SHARED, wire.get(), offset);
  if (memory == MAP_FAILED) fail(os_error("the MPI proxy can't map its rank's memory"));
  return static_cast<Part*>(memory);
}

}  // namespace

Coordinator::Coordinator(int socket, Pump& pump)
    : socket_(socket),
      pump_(pump),
      peers_(pump),
      tally_(pump),
      summonses_(pump.host(), kSummonsTag, [this](uint64_t round) {
        summoned_ = std::max(summoned_, round);
        summon_rank();
      }) {
  log_debug("rank {} has the proxy {}", peers_.rank(), getpid());
  tell_rank(Verb::hello, BytesOut().put(peers_.rank()).put(peers_.size()).bytes());
}

// If the rank has gone, the thread that watches for that is about to end this process.
void Coordinator::tell_rank(Verb verb, std::string_view bytes, int descriptor) {
  const std::lock_guard held(sending_);
  ranks::send_bytes(socket_, verb, bytes, descriptor);
}

void Coordinator::serve() {
  while (const Result<ranks::Message> message = ranks::receive_message(socket_)) {
    switch (message->verb) {
      case Verb::attach: attach(*message); break;
      case Verb::release: pump_.once([&] { pump_.relay()->resume(); }); break;
      case Verb::neighbour: introduce(BytesIn(message->bytes).get<uint32_t>()); break;
      case Verb::keep:
        if (!keeper_) keeper_.emplace(peers_);
        keeper_->add(message->bytes);
        break;
      case Verb::open: pump_.once([&] { summonses_.spread(++opened_); }); [[fallthrough]];
      case Verb::vote:
      case Verb::hold: answer_vote(*message); break;
      case Verb::gather: {
        BytesOut out;
        for (const std::string& each : peers_.all_gather(message->bytes)) out.put_text(each);
        tell_rank(Verb::answer, out.bytes());
        break;
      }
      case Verb::exchange: tell_rank(Verb::answer, exchange(message->bytes)); break;
      case Verb::finish: return finish();
      default: fail(error("the rank has sent its proxy a message of an unknown kind"));
    }
  }
  for (;;) pause();
}

void Coordinator::attach(const ranks::Message& message) {
  BytesIn in(message.bytes);
  const auto version = in.get<uint32_t>();
  if (version > ranks::kProtocolVersion) {
    fail(error("this image needs the MPI proxy of another release of hkc")
             .advise("restart it with the release that 'hkc inspect' names"));
  }
  wire_ = map_part<Wire>(message.descriptor, 0);
  Stage* stage = wire_->has_stage ? map_part<Stage>(message.descriptor, kStageOffset) : nullptr;
  pump_.once([&] {
    pump_.attach(*wire_, stage, in.rest());
    summon_rank();
  });
  if (version < 3) return;
  neighbours_ =
      pump_.host().swap_wires(message.descriptor.get(), [&](const auto& start) { pump_.complete(start); });
  pump_.once([&] {
    for (const Host::Neighbour& each : neighbours_) pump_.host().add_bell(each);
  });
}

void Coordinator::introduce(uint32_t number) {
  if (number >= neighbours_.size()) return tell_rank(Verb::neighbour);
  tell_rank(Verb::neighbour, BytesOut().put(neighbours_[number].place).bytes(),
            neighbours_[number].wire.get());
}

// Until the rank is attached, it may be hkc-restart that listens.
void Coordinator::summon_rank() {
  if (pump_.relay() != nullptr && summoned_ != 0) tell_rank(Verb::summons, BytesOut().put(summoned_).bytes());
}

void Coordinator::listen() {
  summonses_.listen();
  tally_.listen();
}

void Coordinator::answer_vote(const ranks::Message& message) {
  BytesIn in(message.bytes);
  const auto vote = in.get<group::Vote>();
  const group::Deadline deadline(in.rest().empty() ? group::kNoDeadline.count() : in.get<int64_t>());
  std::string backlog;
  const Tally::Count count =
      message.verb == Verb::hold ? hold(vote, deadline, backlog) : tally_.count(vote, deadline);
  tell_rank(count.missed ? Verb::missed : Verb::answer, BytesOut().put(count.sum).append(backlog).bytes());
}

// A rank raises its obstacle, and then meets the others, before any of their proxies enters a call on a file.
// So a proxy that stops with no obstacle in sight is not one that such a call waits for.
Tally::Count Coordinator::hold(group::Vote vote, group::Deadline deadline, std::string& backlog) {
  pump_.once([&] {
    if (wire_->obstacle.present == 0) return pump_.relay()->stop_sending();
    vote = group::vote_against(peers_.rank(), wire_->obstacle.error());
  });
  const Tally::Count count = tally_.count(vote, deadline);
  if (count.sum.refused()) {
    pump_.once([&] { pump_.relay()->resume(); });
  } else {
    pump_.repeat([&] { return pump_.relay()->drain(); });
    pump_.once([&] { backlog = pump_.relay()->backlog(); });
  }
  return count;
}

std::string Coordinator::exchange(std::string_view request) {
  BytesIn in(request);
  std::vector<store::Peers::Send> sends(in.get<uint64_t>());
  for (auto& [to, data] : sends) {
    to = in.get<uint32_t>();
    data = std::as_bytes(std::span(in.get_text()));
  }
  std::string received(in.get<uint64_t>(), '\0');
  std::vector<store::Peers::Receive> receives;
  for (auto room = std::as_writable_bytes(std::span(received)); !in.rest().empty();) {
    const auto from = in.get<uint32_t>();
    receives.push_back({from, room.first(in.get<uint64_t>())});
    room = room.subspan(receives.back().data.size());
  }
  peers_.exchange(sends, receives);
  return received;
}

// MPI_Finalize wants no message left over.
void Coordinator::finish() {
  if (wire_ != nullptr) {
    pump_.repeat([&] { return !pump_.relay()->has_unsent(); });
    pump_.repeat([&] { return pump_.relay()->drain(); });
  }
  if (keeper_) keeper_->finish();
  keeper_.reset();
  pump_.repeat([&] { return summonses_.settled() && tally_.settled(); });
  pump_.complete([](auto& requests) { MPI_Ibarrier(MPI_COMM_WORLD, &requests.emplace_back()); });
  pump_.once([&] { pump_.stop(); });
}

}  // namespace hkc::mpi::proxy
