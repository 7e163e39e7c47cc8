// Every setting, once. The parser, the flags of `hkc run` and the manual come from here.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "src/base/settings/types.h"

namespace hkc {

struct SettingSpec {
  std::string_view name;
  std::string_view argument;  // What a flag's value is called. Empty for a switch.
  std::string_view fallback;  // The default, as a user would type it.
  std::string_view accepted;
  std::string_view help;
  bool (*parse)(std::string_view text, Settings& settings);  // False for a bad value.

  // "--max-bytes" for HKC_MAX_BYTES.
  std::string flag() const;
};

std::span<const SettingSpec> setting_table();

}  // namespace hkc
