#include "mpi/proxy/coordinator.h"

#include <sys/mman.h>

#include "src/base/bytes.h"

namespace hkc::mpi::proxy {

using ranks::Verb;
using ranks::Vote;

namespace {

void add_votes(void* others, void* sums, int* count, MPI_Datatype*) {
  for (int index = 0; index < *count; ++index)
    static_cast<Vote*>(sums)[index].add(static_cast<const Vote*>(others)[index]);
}

std::string bytes_of(const Vote& vote) { return BytesOut().put(vote).bytes(); }

}  // namespace

Coordinator::Coordinator(int socket, Pump& pump) : socket_(socket), pump_(pump), peers_(pump) {
  MPI_Type_contiguous(sizeof(Vote), MPI_BYTE, &vote_type_);
  MPI_Type_commit(&vote_type_);
  MPI_Op_create(add_votes, 1, &vote_sum_);
  log_debug("rank {} has the proxy {}", peers_.rank(), getpid());
  tell_rank(Verb::hello, BytesOut().put(peers_.rank()).put(peers_.size()).bytes());
}

// If the rank has gone, the thread that watches for that is about to end this process.
void Coordinator::tell_rank(Verb verb, std::string_view bytes) {
  const std::lock_guard held(sending_);
  static_cast<void>(ranks::send_message(socket_, verb, bytes));
}

void Coordinator::serve() {
  while (const Result<ranks::Message> message = ranks::receive_message(socket_)) {
    BytesIn in(message->bytes);
    switch (message->verb) {
      case Verb::attach: attach(*message); break;
      case Verb::release: pump_.once([&] { pump_.relay()->resume(); }); break;
      case Verb::keep:
        if (!keeper_) keeper_.emplace(peers_);
        keeper_->add(message->bytes);
        break;
      case Verb::open: pump_.once([&] { spread_summons(++opened_); }); [[fallthrough]];
      case Verb::vote: tell_rank(Verb::answer, bytes_of(count(in.get<Vote>()))); break;
      case Verb::hold: tell_rank(Verb::answer, hold(in.get<Vote>())); break;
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
  if (in.get<uint32_t>() != ranks::kProtocolVersion) {
    fail(error("this image needs the MPI proxy of another release of hkc")
             .advise("restart it with the release that 'hkc inspect' names"));
  }
  void* memory = mmap(nullptr, sizeof(Wire), PROT_READ | PROT_WRITE, MAP_SHARED, message.descriptor.get(), 0);
  if (memory == MAP_FAILED) fail(os_error("the MPI proxy can't map its rank's memory"));
  wire_ = static_cast<Wire*>(memory);
  pump_.once([&] {
    pump_.attach(*wire_, in.rest());
    summon_rank();
  });
}

// Each proxy tells those 1, 2, 4... ranks above it, once, so all hear within log2(ranks) hops of any one.
// Eight bytes go at once, whatever the receiver is doing.
void Coordinator::spread_summons(uint64_t round) {
  if (round <= summoned_) return;
  summoned_ = round;
  for (uint32_t distance = 1; distance < peers_.size(); distance *= 2) {
    MPI_Send(&round, 1, MPI_UINT64_T, (peers_.rank() + distance) % peers_.size(), kSummonsTag,
             MPI_COMM_WORLD);
    ++summonses_owed_;
  }
  summon_rank();
}

// Until the rank is attached, it may be hkc-restart that listens.
void Coordinator::summon_rank() {
  if (pump_.relay() != nullptr && summoned_ != 0) tell_rank(Verb::summons, BytesOut().put(summoned_).bytes());
}

void Coordinator::hear_summonses() {
  for (;;) {
    int found = 0;
    MPI_Message message = MPI_MESSAGE_NULL;
    MPI_Improbe(MPI_ANY_SOURCE, kSummonsTag, MPI_COMM_WORLD, &found, &message, MPI_STATUS_IGNORE);
    if (found == 0) return;
    uint64_t round = 0;
    MPI_Mrecv(&round, 1, MPI_UINT64_T, &message, MPI_STATUS_IGNORE);
    --summonses_owed_;
    spread_summons(round);
  }
}

Vote Coordinator::count(const Vote& vote) {
  Vote sum;
  pump_.complete([&](auto& requests) {
    MPI_Iallreduce(&vote, &sum, 1, vote_type_, vote_sum_, MPI_COMM_WORLD, &requests.emplace_back());
  });
  return sum;
}

// A rank raises its obstacle, and then meets the others, before any of their proxies enters a call on a file.
// So a proxy that stops with no obstacle in sight is not one that such a call waits for.
std::string Coordinator::hold(Vote vote) {
  pump_.once([&] {
    if (wire_->obstacle.present == 0) return pump_.relay()->stop_sending();
    vote.refuse(peers_.rank(), wire_->obstacle.error());
  });
  const Vote sum = count(vote);
  std::string answer = bytes_of(sum);
  if (sum.refusals != 0) {
    pump_.once([&] { pump_.relay()->resume(); });
  } else {
    pump_.repeat([&] { return pump_.relay()->drain(); });
    pump_.once([&] { answer += pump_.relay()->backlog(); });
  }
  return answer;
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
  pump_.repeat([&] { return summonses_owed_ == 0; });
  pump_.complete([](auto& requests) { MPI_Ibarrier(MPI_COMM_WORLD, &requests.emplace_back()); });
  pump_.once([&] { pump_.stop(); });
}

}  // namespace hkc::mpi::proxy
