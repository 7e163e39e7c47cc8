// A connection between the collector of a job's checkpoint and one member. Both ends run the same code, at
// the same moment, so its messages are plain structs with no format to keep.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <span>
#include <string_view>

#include "src/base/file.h"
#include "src/host/stopped/common/refusal.h"
#include "src/sys/mapped_vector.h"

namespace hkc::host::tree {

// In their order. messages.h says what each holds.
enum class Step : uint32_t {
  refusal,  // In place of any other, either way.
  greeting,
  survey,
  report,
  assignment,
  noted,
  meet,
  go,
  pages,
  flushed,
  committed,
  exit,
};

// One part of a message.
template <class T>
std::string_view bytes_of(std::span<T> items) {
  return {reinterpret_cast<const char*>(items.data()), items.size_bytes()};
}
template <class T>
std::string_view bytes_of_one(const T& item) {
  return bytes_of(std::span(&item, 1));
}

// The parts that were sent, to be taken in their order.
class Message {
 public:
  std::string_view text();
  template <class T>
  std::span<const T> list() {
    const std::string_view part = text();
    return {reinterpret_cast<const T*>(part.data()), part.size() / sizeof(T)};
  }
  template <class T>
  T one() {
    const std::span<const T> items = list<T>();
    return items.empty() ? T{} : items[0];
  }

 private:
  friend class Link;

  sys::MappedVector<char> bytes_;
  size_t taken_ = 0;
};

// Whatever returns false has told the Refusal why.
class Link {
 public:
  Link() = default;
  // With a `member`, a wait ends if a signal stops that process.
  Link(Fd socket, Refusal& refusal, pid_t member = 0)
      : socket_(std::move(socket)), refusal_(&refusal), member_(member), is_watched_(member != 0) {}

  static Fd listen(uint64_t address);
  static Fd connect(uint64_t address);
  static bool make_pair(Fd& one, Fd& other);

  explicit operator bool() const { return static_cast<bool>(socket_); }
  int fd() const { return socket_.get(); }
  void close() { socket_.reset(); }
  // From now on, waits go on while the member is stopped.
  void stop_watching() { is_watched_ = false; }

  bool send(Step step, std::initializer_list<std::string_view> parts = {});
  bool receive(Step step, Message& message);
  bool receive(Step step);
  bool send_descriptors(std::span<const int> fds);
  // Appends them, for the caller to close.
  bool receive_descriptors(size_t count, sys::MappedVector<int>& fds);
  // Passes the Refusal on to the other end.
  void send_refusal();
  // Returns when the other end has closed.
  void await_end();

 private:
  bool await_input();
  bool read(void* data, size_t size);
  bool write(const void* data, size_t size);
  bool lost();

  Fd socket_;
  Refusal* refusal_ = nullptr;
  pid_t member_ = 0;
  bool is_watched_ = false;
};

}  // namespace hkc::host::tree
