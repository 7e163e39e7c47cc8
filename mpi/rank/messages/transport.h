// Messages: how they are cut into packets, and matched with receives.
//
// A short message goes at once. A long or synchronous one is offered, and goes when a receive has claimed it.
// Work is done only inside the app's calls, but what is in the wire travels meanwhile.
#pragma once

#include <deque>
#include <list>
#include <optional>

#include "mpi/rank/data/buffer.h"
#include "mpi/rank/messages/conduit.h"
#include "mpi/rank/objects/request.h"

namespace hkc::mpi {

struct Envelope {
  uint64_t context = 0;
  int32_t tag = 0;
  int32_t source = 0;  // In the communicator.
};

struct Packet {
  enum class Kind : uint64_t {
    eager,   // A message, with its first bytes.
    more,    // Of the sender's last eager message.
    offer,   // A message, with none.
    claim,   // Of an offer.
    data,    // Of the oldest claimed offer.
    credit,  // So many eager bytes have found their receives.
  };

  Kind kind = Kind::eager;
  Envelope envelope;
  uint64_t size = 0;
  uint64_t offer = 0;  // The address of its Send, which no restart changes.
};

// Which messages a receive or a probe takes.
struct Pattern {
  uint64_t context = 0;
  int peer = MPI_ANY_SOURCE;  // In the world.
  int tag = MPI_ANY_TAG;

  bool takes(const Envelope& envelope) const {
    return context == envelope.context && (tag == MPI_ANY_TAG || tag == envelope.tag);
  }
};

struct Send final : Request {
  // With `copy`, the app's buffer is free at once.
  Send(Communicator& on, const Buffer& buffer, bool copy = false);

  std::string_view unsent;
  Storage storage;
};

struct Receive final : Request {
  Receive(Communicator& on, Buffer into) : Request(&on), buffer(std::move(into)) {}
  void cancel() override;

  void begin(const Packet& packet);
  // Returns whether that was all.
  bool accept(std::string_view bytes);

  Buffer buffer;
  Pattern pattern;
  uint64_t age = 0;

 private:
  size_t size_ = 0;  // Of the message.
  size_t arrived_ = 0;
  Storage storage_;
};

// One that no receive has taken yet.
struct Message final : Object {
  using Handle = MPI_Message;
  Message() : Object(Kind::message) {}

  MPI_Status status() const {
    return {packet.envelope.source, packet.envelope.tag, MPI_SUCCESS, 0, packet.size};
  }

  int peer = 0;
  Packet packet;
  uint64_t age = 0;
  std::string bytes;
  Ref<Communicator> communicator;  // Once a matching probe has found it.
};

inline Message& object(MPI_Message handle) {
  return resolve<Message>(handle, Kind::message, MPI_ERR_REQUEST);
}

// Work that goes on by steps, as its sends and receives complete.
struct Task : Request {
  using Request::Request;
  // Returns whether it took a step.
  virtual bool advance() = 0;

  bool runs_in_background = false;  // Otherwise it may call the app's code, which expects its own threads.
};

class Transport {
 public:
  Transport();

  Conduit& conduit() { return conduit_; }

  void send(Send& send, int peer, const Envelope& envelope, bool synchronous = false);
  void receive(Receive& receive, const Pattern& pattern);
  void cancel(Receive& receive);
  // The oldest that `pattern` takes, if any. With `remove`, it is the caller's to give to match().
  Ref<Message> find(const Pattern& pattern, const Communicator& on, bool remove);
  void match(Message& message, Receive& receive);
  void run(Task& task);
  // Has the proxy make a call, and gives its answer.
  std::string call_proxy(std::string_view call);

  // Whether earlier sends, or credit for the next one to `peer`, may be waiting for progress().
  bool is_behind(int peer) const;
  // Does all that can be done without waiting.
  enum class Caller { app, background };
  void progress(Caller caller = Caller::app);

  template <class Done>
  void wait_until(const Done& done) {
    if (done()) return;
    for (Conduit::Waiting waiting(conduit_);; waiting.pause()) {
      waiting.note_news();
      progress();
      if (done()) return;
    }
  }

  template <class Done>
  bool test(const Done& done) {
    if (done()) return true;
    progress();
    if (done()) return true;
    conduit_.give_way();
    return false;
  }

 private:
  struct Outgoing {
    int peer;
    Packet packet;
    Ref<Send> send;
  };

  struct Peer {
    std::list<Ref<Receive>> posted;
    std::list<Ref<Message>> unexpected;
    Ref<Receive> filling;  // One of these two gets its `more` packets.
    Ref<Message> keeping;
    std::list<Ref<Receive>> claimed;
    std::list<Outgoing> queued;
    std::list<Outgoing> streams;  // Claimed data, which short messages overtake.
    size_t credit_used = 0;
    size_t credit_owed = 0;
  };

  void queue(Outgoing outgoing);
  void put_off(std::list<Outgoing>& list, Outgoing outgoing);
  bool write(Outgoing& outgoing);
  bool flush();
  void take(int from, std::string_view record);
  void take_packet(int from, const Packet& packet, std::string_view bytes);
  void take_message(int from, const Packet& packet, std::string_view bytes);
  Ref<Receive> take_posted(int from, const Envelope& envelope);
  void start_receiving(int from, const Packet& packet, std::string_view bytes, Receive& receive);

  Conduit conduit_;
  std::vector<Peer> peers_;
  std::list<Ref<Receive>> wildcards_;
  uint64_t clock_ = 0;
  size_t unclaimed_ = 0;         // Offers.
  std::vector<int> backlogged_;  // The peers for which something is queued or streams.
  std::vector<Ref<Task>> tasks_;
  bool calling_ = false;
  std::string answer_;
  bool answered_ = false;
};

// From MPI_Init on.
inline Transport* transport = nullptr;

}  // namespace hkc::mpi
