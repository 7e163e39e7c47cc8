// The names of images, and of the files that lie beside them. Nothing here touches a file.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace hkc::store {

// "<stem>-<sequence>.hkc", or in a set "<stem>-r<rank>-<sequence>.hkc". The stem is "<program>-<pid>".
struct ImageName {
  std::string stem;
  std::optional<uint32_t> rank;
  uint64_t sequence = 0;

  static std::optional<ImageName> parse(std::string_view name);
  std::string text() const;
  // All before "-<sequence>".
  std::string stem_and_rank() const;
  // With "r*" for the rank: the name of the whole checkpoint, and a pattern for a shell.
  std::string pattern() const;
};

// The pattern for a name or path like that of a set's image, else `name` itself.
std::string checkpoint_name(std::string_view name);

// "<image>.parity" holds the parity that the image's rank keeps for its group.
inline constexpr std::string_view kParityExtension = ".parity";
// "<image>.tail-<name>" holds what a restart from the image cut off an output file.
bool is_tail(std::string_view name);
// The image that a parity file or a tail belongs to, else `name` itself.
std::string_view image_of(std::string_view name);

std::string name_of(const std::string& path);
std::string folder_of(const std::string& path);

}  // namespace hkc::store
