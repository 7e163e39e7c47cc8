// Random changes of every kind to the files below the working directory.
//
// What a change writes depends on all that earlier ones have read, and on whether they failed. So a file that
// is wrong at any time, not only at the end, shows in the final tree.
#pragma once

#include <array>
#include <cstdint>
#include <cstdio>
#include <random>
#include <string>

namespace hkc::test {

class Changer {
 public:
  Changer() = default;
  Changer(const Changer&) = delete;
  Changer& operator=(const Changer&) = delete;
  ~Changer();

  // Makes the change that `seed` stands for, and returns a description. A child has no children.
  std::string change(uint64_t seed, bool is_child);
  uint64_t digest() const { return digest_; }

 private:
  // What stays open from one change to the next, and so across checkpoints.
  struct Held {
    int fd = -1;
    FILE* stream = nullptr;
    int mapped_fd = -1;
    char* mapping = nullptr;
  };

  unsigned pick(unsigned count) { return random_() % count; }
  std::string folder();
  std::string file();
  std::string data();
  off_t offset();
  void see(long value) { digest_ = (digest_ ^ value) * 0x100000001b3; }
  long note(const std::string& call, long result);
  int open_file(const std::string& path, int flags);

  void write_once();
  void use_descriptor(int fd);
  void use_held_descriptor();
  void use_stream();
  void use_mapping();
  void replace_file();
  void change_name();
  void change_folder();
  void change_attributes();
  void read_file();
  void share_with_others();
  void run_child();

  std::mt19937_64 random_;
  uint64_t digest_ = 1;
  std::string description_;
  std::array<Held, 2> held_;
  unsigned lines_ = 0;
};

}  // namespace hkc::test
