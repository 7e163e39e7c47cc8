// The bytes on their way in one direction of a TCP connection within this machine. Nothing else may use the
// two sockets meanwhile.
//
// Some of the bytes lie in the receiver's queue, where they can be peeked at. The rest lie in the sender's,
// which only root can read. They move on when the receiver has room: either its buffer grows, or all is read
// and then sent again. Growing can't fail halfway, but a sender that goes on writing would use up the new
// room, and every checkpoint would need more. So a buffer grows only for a sender that has finished.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace hkc::host::files {

struct TcpFlow {
  int sender = -1;  // -1 if no process holds it.
  int receiver = -1;

  // Hurries the sender. Returns whether the receiver now has everything.
  bool settle() const;
  // The same, with the receiver's buffer growing as far as it has to and may.
  bool pull_in() const;

  // Whether the buffers can hold what they do now with so much to spare that refill() is sure to succeed.
  bool can_refill() const;
  // Reads everything, into `bytes`. False if the connection broke.
  bool drain(std::string& bytes) const;
  // Sends `bytes` while nobody reads, and enlarges the buffers if it must.
  bool refill(std::string_view bytes, int patience_seconds) const;

 private:
  int unsent() const;
  void nudge() const;
};

// What the socket has received and the program has not read. Null if urgent data hides some of it.
std::optional<std::string> peek_received(int fd);
// Never shrinks it: the kernel would drop data for which it had promised room.
void grow_receive_buffer(int fd, size_t size);

}  // namespace hkc::host::files
