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
  // Of a removed directory.
  std::string last_path;
  uint64_t inode = 0;

  void fields(auto& io) { io(path, offset, locks, last_path, inode); }
};

struct KernelFile {
  std::string path;  // Empty: it describes a process, and a late step opens it.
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

// Two options do not hold what setsockopt() takes. SO_ATTACH_FILTER has the instructions themselves.
// MCAST_MSFILTER stands for a group that the socket has joined: the interface's name in IF_NAMESIZE bytes,
// and then a group_filter.
struct SocketOption {
  int level = 0;
  int name = 0;
  std::string value;

  void fields(auto& io) { io(level, name, value); }
};

// The kernel's bits for what has been shut down.
inline constexpr int kNoReceiving = 1;
inline constexpr int kNoSending = 2;

struct PairEnd {
  uint64_t id = 0;  // The lower descriptor of the two.
  bool second = false;
  int type = 0;
  int shut = 0;
  std::vector<std::string> queue;
  std::vector<SocketOption> options;
  std::string address;       // Empty: it has no name.
  bool is_accepted = false;  // Other sockets have that name too.
  bool is_reset = false;     // Its peer was closed with unread data.

  void fields(auto& io) { io(id, second, type, shut, queue, options, address, is_accepted, is_reset); }
};

struct Datagram {
  std::string bytes;
  std::string source;  // Empty: a unix socket that has no name.
  int source_fd = -1;  // The job's socket that has that address. -1: it has been closed.

  void fields(auto& io) { io(bytes, source, source_fd); }
};

struct Socket {
  int domain = 0;
  int type = 0;
  std::string address;  // Empty: not bound.
  uint32_t mode = 0;    // Of a unix socket's file.
  bool listening = false;
  int backlog = SOMAXCONN;
  bool closed = false;  // A TCP connection that has ended, or is to.
  std::string peer;     // Of a datagram socket.
  std::vector<SocketOption> options;
  std::vector<Datagram> queue;
  bool is_unlinked = false;  // Its file is no longer at its address.
  std::string new_path;      // Where that has been renamed to, if it is known.
  int shut = 0;              // Of a datagram socket.

  void fields(auto& io) {
    io(domain, type, address, mode, listening, backlog, closed, peer, options, queue, is_unlinked, new_path,
       shut);
  }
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
  bool is_reset = false;  // It has ended with an error that the program has yet to see.

  void fields(auto& io) {
    io(peer_fd, domain, address, peer, accepted, sends_no_more, receives_no_more, incoming, options,
       is_reset);
  }
};

struct Outlet {
  int number = 0;  // By which it was passed in.

  void fields(auto& io) { io(number); }
};

struct Inotify {
  std::vector<std::string> paths;  // To check a restart by. Late steps add the watches.

  void fields(auto& io) { io(paths); }
};

// A late step opens one whose process lives.
struct Pidfd {
  bool is_gone = false;
  uint64_t inode = 0;  // The same for all pidfds of one process.
  int status = 0;      // As wait() gave it, where the kernel keeps that.

  void fields(auto& io) { io(is_gone, inode, status); }
};

struct Leftover {
  int number = 0;  // By which it was passed in.
  std::string link;

  void fields(auto& io) { io(number, link); }
};

}  // namespace hkc::host::files
