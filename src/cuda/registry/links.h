// The app's cuLink* sessions. They turn PTX into a cubin, so we have to remember what each was made from.
#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>

#include "src/cuda/kernels/code.h"

namespace hkc::cuda {

class Links {
 public:
  void begin(const void* link, JitOptions options) { open_[link] = {std::move(options)}; }
  void add_input(const void* link, Result<ptx::CodeImage> input, const JitOptions& options);
  void complete(const void* link, std::string output);
  void end(const void* link) { open_.erase(link); }

  // The code behind `image`, if that is what a recent link made. Apps copy it, so it is found by content.
  std::shared_ptr<const Code> code_of(const void* image) const;

 private:
  struct Session {
    JitOptions options;
    std::vector<ptx::CodeImage> inputs;
    std::optional<Error> unreadable_input;
  };

  std::unordered_map<const void*, Session> open_;
  std::deque<std::pair<std::string, std::shared_ptr<const Code>>> outputs_;  // Newest first.
};

}  // namespace hkc::cuda
