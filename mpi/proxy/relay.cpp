#include "mpi/proxy/relay.h"

#include <algorithm>

#include "mpi/proxy/calls.h"
#include "src/base/bytes.h"

namespace hkc::mpi::proxy {
namespace {

// How long a full ring holds the senders back, before its rank is taken to be busy with other things.
constexpr std::chrono::milliseconds kPatienceWithFullRing{2};

bool is_complete(MPI_Request& request) { return request == MPI_REQUEST_NULL || all_complete({&request, 1}); }

}  // namespace

Relay::Relay(Wire& wire, Stage* stage, const Host& host, std::string_view backlog)
    : wire_(wire),
      host_(host),
      cursor_(wire.outbound.freed),
      inbound_(wire.inbound),
      collectives_(wire, stage, host),
      sent_to_(host.world_size()) {
  for (BytesIn in(backlog); !in.rest().empty();) {
    const auto peer = in.get<int32_t>();
    spill(peer, in.get_text());
  }
}

bool Relay::turn() {
  if (drain_ == Drain::done) return false;
  bool moved = send();
  moved |= answer_call();
  moved |= collectives_.turn(stopped_);
  moved |= receive();
  moved |= deliver();
  return free_sent() || moved;
}

bool Relay::send() {
  if (stopped_ || cursor_ == wire_.outbound.written) return false;
  for (const uint64_t end = wire_.outbound.written; cursor_ != end;) {
    Record& record = *wire_.outbound.at(cursor_);
    cursor_ += Record::footprint(record.size);
    Sent& sent = sends_.emplace_back(MPI_REQUEST_NULL, cursor_);
    if (record.peer >= 0) {
      MPI_Isend(record.data(), record.size, MPI_BYTE, record.peer, tag_, MPI_COMM_WORLD, &sent.request);
      sent_to_[record.peer] = true;
      host_.wake(record.peer);
    } else if (record.peer != Record::kGap) {
      take_call(record);
    }
  }
  wire_.sent = cursor_;
  wire_.outbound_moved();
  return true;
}

void Relay::take_call(Record& record) {
  call_.append(record.data(), record.size);
  if (record.peer == Record::kCallPart) return;
  ending_ = BytesIn(std::string_view(call_).substr(call_.size() - sizeof(CallEnding))).get<CallEnding>();
  others_file_ = ending_->file;
  meeting_distance_ = 1;
}

// A proxy in a collective call takes no packets, and so could keep another from getting its rank's call. None
// goes in until all have theirs.
bool Relay::meet_for_call() {
  const auto& [file, members, own_place] = *ending_;
  const auto member = [&](int place) {
    const size_t from_end = (ending_->members - place % ending_->members) * sizeof(int) + sizeof(CallEnding);
    return BytesIn(std::string_view(call_).substr(call_.size() - from_end)).get<int>();
  };
  for (; all_complete(meeting_); meeting_distance_ *= 2) {
    if (others_file_ != file)
      fail(error(
          "threads have made collective calls on two MPI-IO files at once, which hkc does not support"));
    if (meeting_distance_ >= members) return true;
    MPI_Irecv(&others_file_, 1, MPI_UINT64_T, member(own_place + members - meeting_distance_), kMeetingTag,
              MPI_COMM_WORLD, &meeting_[0]);
    MPI_Isend(&file, 1, MPI_UINT64_T, member(own_place + meeting_distance_), kMeetingTag, MPI_COMM_WORLD,
              &meeting_[1]);
  }
  return false;
}

bool Relay::answer_call() {
  if (!ending_ || !meet_for_call()) return false;
  ending_.reset();
  const std::string answer = serve_call(std::exchange(call_, {}));
  std::string_view rest = answer;
  for (; rest.size() > kMostRecordBytes; rest.remove_prefix(kMostRecordBytes))
    spill(Record::kCallPart, rest.substr(0, kMostRecordBytes));
  spill(Record::kCall, rest);
  return true;
}

bool Relay::free_sent() {
  uint64_t end = 0;
  for (; !sends_.empty() && is_complete(sends_.front().request); sends_.pop_front()) end = sends_.front().end;
  if (end == 0) return false;
  wire_.outbound.freed = end;
  wire_.outbound_moved();
  return true;
}

// Senders wait for a rank that is reading. For one that is not they must not, since that would hold up their
// packets to every other rank too.
bool Relay::may_receive() {
  if (drain_ == Drain::landing) return false;
  const bool spilling = !arrivals_.empty() && arrivals_.back().end == 0;
  if (drain_ != Drain::none || (!spilling && inbound_.has_room(kMostRecordBytes))) {
    full_since_ = {};
    return true;
  }
  const auto now = std::chrono::steady_clock::now();
  if (full_since_ == decltype(now){}) full_since_ = now;
  return now - full_since_ > kPatienceWithFullRing;
}

bool Relay::receive() {
  if (!may_receive()) return false;
  int found = 0;
  MPI_Message message = MPI_MESSAGE_NULL;
  MPI_Status status;
  MPI_Improbe(MPI_ANY_SOURCE, tag_, MPI_COMM_WORLD, &found, &message, &status);
  if (!found) return false;
  int size = 0;
  MPI_Get_count(&status, MPI_BYTE, &size);
  if (size == 0) {  // A drain's marker.
    MPI_Mrecv(nullptr, 0, MPI_BYTE, &message, MPI_STATUS_IGNORE);
    return true;
  }
  const bool fits = (arrivals_.empty() || arrivals_.back().end != 0) && inbound_.has_room(size);
  Arrival& arrival = arrivals_.emplace_back();
  arrival.peer = status.MPI_SOURCE;
  if (!fits) arrival.spilled.resize(size);
  char* to = fits ? inbound_.add(arrival.peer, size).data() : arrival.spilled.data();
  if (fits) arrival.end = inbound_.end();
  MPI_Imrecv(to, size, MPI_BYTE, &message, &arrival.request);
  return true;
}

bool Relay::deliver() {
  uint64_t end = 0;
  for (; !arrivals_.empty() && is_complete(arrivals_.front().request); arrivals_.pop_front()) {
    const Arrival& arrival = arrivals_.front();
    if (arrival.end == 0) {
      if (!inbound_.has_room(arrival.spilled.size())) break;
      std::ranges::copy(arrival.spilled, inbound_.add(arrival.peer, arrival.spilled.size()).data());
      full_since_ = {};
    }
    end = arrival.end != 0 ? arrival.end : inbound_.end();
  }
  if (end == 0) return false;
  wire_.inbound.written.store(end, std::memory_order_release);
  wire_.announce();
  return true;
}

void Relay::spill(int32_t peer, std::string_view bytes) {
  arrivals_.push_back({.peer = peer, .spilled = {bytes.begin(), bytes.end()}});
}

// Messages between two processes are matched in order, and a synchronous send completes only once matched.
// So when every proxy's markers are through, every packet has been matched: one round and a meeting.
// The proxies meet again for as long as one of them has yet to finish a collective that others have begun.
bool Relay::drain() {
  if (drain_ == Drain::none) {
    for (size_t peer = 0; peer < sent_to_.size(); ++peer) {
      if (sent_to_[peer])
        MPI_Issend(nullptr, 0, MPI_BYTE, peer, tag_, MPI_COMM_WORLD, &drain_requests_.emplace_back());
    }
    sent_to_.assign(sent_to_.size(), false);
    drain_ = Drain::marking;
  }
  if (drain_ == Drain::marking && all_complete(drain_requests_)) {
    start_meeting();
    drain_ = Drain::meeting;
  }
  if (drain_ == Drain::meeting && all_complete(drain_requests_)) {
    if (unfinished_ != 0) return start_meeting(), false;
    collectives_.forget_rendezvous();
    drain_ = Drain::landing;
  }
  if (drain_ == Drain::landing && sends_.empty() &&
      std::ranges::all_of(arrivals_, [](Arrival& arrival) { return is_complete(arrival.request); })) {
    deliver();
    drain_ = Drain::done;
  }
  return drain_ == Drain::done;
}

void Relay::start_meeting() {
  drain_requests_.clear();
  unfinished_ = collectives_.balance();
  MPI_Iallreduce(MPI_IN_PLACE, &unfinished_, 1, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD,
                 &drain_requests_.emplace_back());
}

std::string Relay::backlog() const {
  BytesOut out;
  for (const Arrival& arrival : arrivals_)
    out.put(arrival.peer).put_text({arrival.spilled.data(), arrival.spilled.size()});
  return out.bytes();
}

void Relay::resume() {
  if (std::exchange(drain_, Drain::none) == Drain::done)
    tag_ = tag_ == kEvenPackets ? kOddPackets : kEvenPackets;
  stopped_ = false;
}

}  // namespace hkc::mpi::proxy
