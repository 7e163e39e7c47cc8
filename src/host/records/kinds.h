// What Description::state holds for each kind of descriptor. Later releases must read these: see
// src/base/codec.h before changing anything.
#pragma once

#include <sys/epoll.h>
#include <sys/socket.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "src/host/records/files.h"

namespace hkc::host::files {

struct Stdio {
  int stream = 0;  // What its descriptors above 2 follow.
  // Bit n: descriptor n is the launcher's stream n. They may have been one terminal, and now differ.
  unsigned own = 0;
  int unread = 0;  // Bytes of piped input that the app had yet to read.
  // Where the app was in input that a supervisor can replay (src/sys/pipe_position.h). Otherwise both are 0.
  uint64_t replayed_stream = 0;
  uint64_t replayed_offset = 0;

  void fields(auto& io) { io(stream, own, unread, replayed_stream, replayed_offset); }
};

struct Regular {
  uint32_t file = 0;
  int64_t offset = 0;
  std::vector<Lock> locks;
  bool inherited = false;

  void fields(auto& io) { io(file, offset, locks, inherited); }
};

struct Path {
  std::string path;  // Empty: a directory that had been removed.
  int64_t offset = 0;
  std::vector<Lock> locks;

  void fields(auto& io) { io(path, offset, locks); }
};

struct KernelFile {
  std::string path;  // Empty: it describes the process itself, and a late step opens it.
  int64_t offset = 0;

  void fields(auto& io) { io(path, offset); }
};

inline constexpr std::string_view kTerminal = "/dev/tty";

struct Device {
  std::string path;

  void fields(auto& io) { io(path); }
};

// Each description of a pipe has all of this, and the first to be opened makes the pipe.
struct Pipe {
  uint64_t id = 0;   // The lowest descriptor that leads to it.
  std::string path;  // Of a FIFO.
  uint32_t mode = 0;
  int capacity = 0;
  std::string contents;  // In the first description only.

  void fields(auto& io) { io(id, path, mode, capacity, contents); }
};

struct Eventfd {
  uint64_t count = 0;
  bool semaphore = false;

  void fields(auto& io) { io(count, semaphore); }
};

struct Timerfd {
  int clock = 0;

  void fields(auto& io) { io(clock); }
};

struct Signalfd {
  uint64_t mask = 0;

  void fields(auto& io) { io(mask); }
};

struct Watch {
  int fd = 0;
  uint32_t events = 0;
  uint64_t data = 0;

  // A one-shot watch that has fired. The kernel gives every other one EPOLLERR.
  bool spent() const { return (events & EPOLLERR) == 0; }
  void fields(auto& io) { io(fd, events, data); }
};

struct Epoll {
  std::vector<Watch> watches;

  void fields(auto& io) { io(watches); }
};

struct SocketOption {
  int level = 0;
  int name = 0;
  std::string value;

  void fields(auto& io) { io(level, name, value); }
};

struct PairEnd {
  uint64_t id = 0;  // The lower descriptor of the two.
  bool second = false;
  int type = 0;
  int shut = 0;
  std::vector<std::string> queue;
  std::vector<SocketOption> options;

  void fields(auto& io) { io(id, second, type, shut, queue, options); }
};

struct Socket {
  int domain = 0;
  int type = 0;
  std::string address;  // Empty: not bound.
  uint32_t mode = 0;    // Of a unix socket's file.
  bool listening = false;
  int backlog = SOMAXCONN;
  bool closed = false;  // A TCP connection that has ended, or is to.
  std::string peer;     // Of a UDP socket.
  std::vector<SocketOption> options;

  void fields(auto& io) { io(domain, type, address, mode, listening, backlog, closed, peer, options); }
};

// One end of a TCP connection within the job.
struct TcpEnd {
  int peer_fd =
      -1;  // The lowest descriptor of the other end. -1, or one of another kind: it has been closed.
  int domain = 0;
  std::string address;
  std::string peer;       // Empty once the connection has ended.
  bool accepted = false;  // One of the job's listeners has its port.
  bool sends_no_more = false;
  bool receives_no_more = false;
  std::string incoming;
  std::vector<SocketOption> options;

  void fields(auto& io) {
    io(peer_fd, domain, address, peer, accepted, sends_no_more, receives_no_more, incoming, options);
  }
};

struct Outlet {
  int number = 0;  // By which it was passed in.

  void fields(auto& io) { io(number); }
};

}  // namespace hkc::host::files
