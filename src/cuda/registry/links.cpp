#include "src/cuda/registry/links.h"

namespace hkc::cuda {
namespace {

constexpr size_t kOutputsKept = 32;

// `image` has no known size, so this must not read past the first difference, as memcmp may.
bool starts_with(const void* image, const std::string& bytes) {
  const auto* candidate = static_cast<const volatile char*>(image);
  for (size_t i = 0; i < bytes.size(); ++i) {
    if (candidate[i] != bytes[i]) return false;
  }
  return true;
}

}  // namespace

void Links::add_input(const void* link, Result<ptx::CodeImage> input, const JitOptions& options) {
  Session& session = open_[link];
  session.options.insert(session.options.end(), options.begin(), options.end());
  if (input) {
    session.inputs.push_back(std::move(input).value());
  } else {
    session.unreadable_input = input.error().within("it was linked from an input that hkc can't read");
  }
}

void Links::complete(const void* link, std::string output) {
  if (output.empty()) return;
  const Session& session = open_[link];
  Code code{session.unreadable_input ? Result<ptx::CodeImage>(*session.unreadable_input)
                                     : Result<ptx::CodeImage>(ptx::linked_image(session.inputs)),
            session.options};
  outputs_.emplace_front(std::move(output), std::make_shared<Code>(std::move(code)));
  if (outputs_.size() > kOutputsKept) outputs_.pop_back();
}

std::shared_ptr<const Code> Links::code_of(const void* image) const {
  for (const auto& [output, code] : outputs_) {
    if (starts_with(image, output)) return code;
  }
  return nullptr;
}

}  // namespace hkc::cuda
