#include "src/store/names.h"

#include <algorithm>
#include <charconv>

#include "src/base/format.h"
#include "src/image/format.h"

namespace hkc::store {
namespace {

constexpr std::string_view kTailInfix = ".hkc.tail-";

// Takes `lead` and a number off the end of `text`.
template <class Number>
std::optional<Number> take_last_number(std::string_view& text, std::string_view lead) {
  const size_t at = text.rfind(lead);
  if (at == std::string_view::npos) return std::nullopt;
  Number number = 0;
  const auto [end, problem] = std::from_chars(text.begin() + at + lead.size(), text.end(), number);
  if (problem != std::errc{} || end != text.end()) return std::nullopt;
  text = text.substr(0, at);
  return number;
}

}  // namespace

std::optional<ImageName> ImageName::parse(std::string_view name) {
  if (!name.ends_with(image::kExtension)) return std::nullopt;
  std::string_view rest = name.substr(0, name.size() - image::kExtension.size());
  const std::optional<uint64_t> sequence = take_last_number<uint64_t>(rest, "-");
  if (!sequence) return std::nullopt;
  const std::optional<uint32_t> rank = take_last_number<uint32_t>(rest, "-r");
  ImageName parsed{std::string(rest), rank, *sequence};
  if (parsed.text() != name) return std::nullopt;
  return parsed;
}

std::string ImageName::text() const {
  return fmt::format("{}-{:06}{}", stem_and_rank(), sequence, image::kExtension);
}

std::string ImageName::stem_and_rank() const { return rank ? fmt::format("{}-r{:04}", stem, *rank) : stem; }

std::string ImageName::pattern() const {
  return rank ? fmt::format("{}-r*-{:06}{}", stem, sequence, image::kExtension) : text();
}

std::string checkpoint_name(std::string_view name) {
  const std::optional<ImageName> parsed = ImageName::parse(name);
  return parsed ? parsed->pattern() : std::string(name);
}

bool is_tail(std::string_view name) { return name.find(kTailInfix) != std::string_view::npos; }

std::string_view image_of(std::string_view name) {
  if (is_tail(name)) return name.substr(0, name.find(kTailInfix) + image::kExtension.size());
  if (name.ends_with(kParityExtension)) name.remove_suffix(kParityExtension.size());
  return name;
}

std::string name_of(const std::string& path) { return path.substr(path.rfind('/') + 1); }

std::string folder_of(const std::string& path) {
  const size_t slash = path.rfind('/');
  return slash == std::string::npos ? "." : path.substr(0, std::max<size_t>(slash, 1));
}

}  // namespace hkc::store
