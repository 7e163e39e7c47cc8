// The site's file: assignments in the syntax of a shell, which is read and never run.
// docs/reference/settings.md has the rules.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "src/base/error.h"

namespace hkc {

struct SiteEntry {
  int line = 0;
  std::string name;
  Result<std::string> value;  // Or why the line can't be read.
  bool is_used = false;       // By a later line, as $NAME.
};

// In the file's order. A variable that no earlier line sets comes from the environment.
std::vector<SiteEntry> parse_site_file(std::string_view text);

}  // namespace hkc
