// Sends, receives and probes. generate.py makes most blocking calls out of the immediate ones.
#include <functional>

#include "mpi/rank/messages/transport.h"

namespace hkc::mpi {
namespace {

constexpr MPI_Status kNoProcessStatus{MPI_PROC_NULL, MPI_ANY_TAG, MPI_SUCCESS, 0, 0};
constexpr size_t kWorthALook = 64 << 10;

void* attached_buffer = nullptr;
int attached_size = 0;

std::deque<Ref<Send>>& buffered_sends() {
  static auto* const unsent = new std::deque<Ref<Send>>;
  return *unsent;
}

enum class SendMode { standard, synchronous, buffered };

// A checked send, which can be started any number of times.
struct Sending {
  Sending(const void* address, int count, MPI_Datatype type, int to, int with_tag, MPI_Comm comm,
          SendMode how)
      : on(&object(comm)),
        buffer(Buffer::of(address, count, type)),
        peer(to == MPI_PROC_NULL ? to : on->world_rank_of(to)),
        tag(with_tag),
        mode(how) {
    require(tag >= 0, MPI_ERR_TAG, "the tag is negative");
  }

  MPI_Request start(bool copy = false) const {
    if (peer == MPI_PROC_NULL) return finished(kEmptyStatus);
    const bool buffered = mode == SendMode::buffered;
    // The copy is the stand-in's own, so it never runs out while the program keeps within its buffer.
    require(!buffered || buffer.bytes() <= static_cast<size_t>(attached_size), MPI_ERR_BUFFER,
            "the attached buffer is too small");
    // The app may never wait for its sends.
    if (transport->is_behind(peer)) transport->progress();
    const Ref<Send> send = new Send(*on, buffer, copy || buffered);
    transport->send(*send, peer, {on->context, tag, on->rank}, mode == SendMode::synchronous);
    while (buffered && !buffered_sends().empty() && buffered_sends().front()->done)
      buffered_sends().pop_front();
    if (buffered && !send->done) buffered_sends().push_back(send);
    return buffered ? finished(kEmptyStatus) : share<Request>(*send);
  }

  Ref<Communicator> on;
  Buffer buffer;
  int peer;
  int tag;
  SendMode mode;
};

Pattern pattern_of(int source, int tag, const Communicator& on) {
  require(tag >= 0 || tag == MPI_ANY_TAG, MPI_ERR_TAG, "the tag is negative");
  const bool special = source == MPI_ANY_SOURCE || source == MPI_PROC_NULL;
  return {on.context, special ? source : on.world_rank_of(source), tag};
}

struct Receiving {
  Receiving(void* address, int count, MPI_Datatype type, int from, int tag, MPI_Comm comm)
      : on(&object(comm)), buffer(Buffer::of(address, count, type)), pattern(pattern_of(from, tag, *on)) {}

  MPI_Request start() const {
    if (pattern.peer == MPI_PROC_NULL) return finished(kNoProcessStatus);
    const Ref<Receive> receive = new Receive(*on, buffer);
    transport->receive(*receive, pattern);
    // An offer may be waiting in the wire.
    if (buffer.bytes() >= kWorthALook) transport->progress();
    return share<Request>(*receive);
  }

  Ref<Communicator> on;
  Buffer buffer;
  Pattern pattern;
};

class Persistent final : public Request {
 public:
  template <class Starting>
  static MPI_Request make(const Starting& starting) {
    auto* made = new Persistent;
    made->start_ = [starting] { return starting.start(); };
    return share<Request>(*made);
  }

  void start() {
    require(!current_, MPI_ERR_REQUEST, "the request is still active");
    current_ = &object(start_());
    unshare(*current_);
  }
  Request* active() override { return current_.get(); }
  bool retire() override {
    current_ = {};
    return false;
  }

 private:
  std::function<MPI_Request()> start_;
  Ref<Request> current_;
};

// With `message`, it takes what it finds out of the queue.
bool probe(int source, int tag, MPI_Comm comm, bool wait, MPI_Message* message, MPI_Status* status) {
  Communicator& on = object(comm);
  const Pattern pattern = pattern_of(source, tag, on);
  if (source == MPI_PROC_NULL) {
    if (message != nullptr) *message = MPI_MESSAGE_NO_PROC;
    report_status(kNoProcessStatus, status);
    return true;
  }
  Ref<Message> found;
  const auto look = [&] {
    return static_cast<bool>(found = transport->find(pattern, on, message != nullptr));
  };
  wait ? transport->wait_until(look) : static_cast<void>(transport->test(look));
  if (message != nullptr) *message = found ? share(*found) : MPI_MESSAGE_NULL;
  if (!found) return false;
  found->communicator = &on;
  report_status(found->status(), status);
  return true;
}

void send_and_receive(const Sending& sending, const Receiving& receiving, bool same_buffer,
                      MPI_Status* status) {
  MPI_Request sent = sending.start(same_buffer);
  MPI_Request received = receiving.start();
  api::Wait(&sent, MPI_STATUS_IGNORE);
  api::Wait(&received, status);
}

}  // namespace

void api::Isend(const void* buffer, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm,
                MPI_Request* request) {
  *request = Sending(buffer, count, type, to, tag, comm, SendMode::standard).start();
}

void api::Irsend(const void* buffer, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm,
                 MPI_Request* request) {
  Isend(buffer, count, type, to, tag, comm, request);
}

void api::Issend(const void* buffer, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm,
                 MPI_Request* request) {
  *request = Sending(buffer, count, type, to, tag, comm, SendMode::synchronous).start();
}

void api::Ibsend(const void* buffer, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm,
                 MPI_Request* request) {
  *request = Sending(buffer, count, type, to, tag, comm, SendMode::buffered).start();
}

void api::Irecv(void* buffer, int count, MPI_Datatype type, int from, int tag, MPI_Comm comm,
                MPI_Request* request) {
  *request = Receiving(buffer, count, type, from, tag, comm).start();
}

void api::Send_init(const void* buffer, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm,
                    MPI_Request* request) {
  *request = Persistent::make(Sending(buffer, count, type, to, tag, comm, SendMode::standard));
}

void api::Rsend_init(const void* buffer, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm,
                     MPI_Request* request) {
  Send_init(buffer, count, type, to, tag, comm, request);
}

void api::Ssend_init(const void* buffer, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm,
                     MPI_Request* request) {
  *request = Persistent::make(Sending(buffer, count, type, to, tag, comm, SendMode::synchronous));
}

void api::Bsend_init(const void* buffer, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm,
                     MPI_Request* request) {
  *request = Persistent::make(Sending(buffer, count, type, to, tag, comm, SendMode::buffered));
}

void api::Recv_init(void* buffer, int count, MPI_Datatype type, int from, int tag, MPI_Comm comm,
                    MPI_Request* request) {
  *request = Persistent::make(Receiving(buffer, count, type, from, tag, comm));
}

void api::Start(MPI_Request* request) {
  auto* persistent = dynamic_cast<Persistent*>(&object(*request));
  require(persistent != nullptr, MPI_ERR_REQUEST, "the request is not persistent");
  persistent->start();
}

void api::Startall(int count, MPI_Request requests[]) {
  for (int index = 0; index < count; ++index) Start(&requests[index]);
}

void api::Sendrecv(const void* out, int out_count, MPI_Datatype out_type, int to, int out_tag, void* in,
                   int in_count, MPI_Datatype in_type, int from, int in_tag, MPI_Comm comm,
                   MPI_Status* status) {
  send_and_receive({out, out_count, out_type, to, out_tag, comm, SendMode::standard},
                   {in, in_count, in_type, from, in_tag, comm}, false, status);
}

void api::Sendrecv_replace(void* buffer, int count, MPI_Datatype type, int to, int out_tag, int from,
                           int in_tag, MPI_Comm comm, MPI_Status* status) {
  send_and_receive({buffer, count, type, to, out_tag, comm, SendMode::standard},
                   {buffer, count, type, from, in_tag, comm}, true, status);
}

void api::Probe(int source, int tag, MPI_Comm comm, MPI_Status* status) {
  probe(source, tag, comm, true, nullptr, status);
}

void api::Iprobe(int source, int tag, MPI_Comm comm, int* flag, MPI_Status* status) {
  *flag = probe(source, tag, comm, false, nullptr, status);
}

void api::Mprobe(int source, int tag, MPI_Comm comm, MPI_Message* message, MPI_Status* status) {
  probe(source, tag, comm, true, message, status);
}

void api::Improbe(int source, int tag, MPI_Comm comm, int* flag, MPI_Message* message, MPI_Status* status) {
  *flag = probe(source, tag, comm, false, message, status);
}

void api::Imrecv(void* buffer, int count, MPI_Datatype type, MPI_Message* message, MPI_Request* request) {
  if (*message == MPI_MESSAGE_NO_PROC) {
    *request = finished(kNoProcessStatus);
  } else {
    Message& found = object(*message);
    auto* receive = new Receive(*found.communicator, Buffer::of(buffer, count, type));
    *request = share<Request>(*receive);
    transport->match(found, *receive);
    unshare(found);
  }
  *message = MPI_MESSAGE_NULL;
}

void api::Buffer_attach(void* buffer, int size) {
  require(attached_buffer == nullptr && size >= 0, MPI_ERR_BUFFER, "a buffer is attached already");
  attached_buffer = buffer;
  attached_size = size;
}

void api::Buffer_detach(void* buffer, int* size) {
  for (const auto& send : std::exchange(buffered_sends(), {}))
    transport->wait_until([&] { return send->done; });
  *static_cast<void**>(buffer) = std::exchange(attached_buffer, nullptr);
  *size = std::exchange(attached_size, 0);
}

}  // namespace hkc::mpi
