#include "src/base/settings/site_file.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <map>
#include <optional>

#include "src/base/settings/values.h"

namespace hkc {
namespace {

constexpr std::string_view kBlanks = " \t";
constexpr std::string_view kNameLetters = "0123456789_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
// Lines such as A=$A$A would otherwise fill any memory.
constexpr size_t kMostExpandedBytes = 1 << 20;
constexpr int kDeepestDefault = 8;

std::string with_plain_line_ends(std::string_view text) {
  std::string plain;
  for (size_t at = 0; at < text.size(); ++at) {
    // Files that have been joined have a byte order mark in the middle.
    if (text.substr(at).starts_with("\xef\xbb\xbf")) {
      at += 2;
    } else if (!text.substr(at).starts_with("\r\n")) {
      plain += text[at] == '\r' ? '\n' : text[at];
    }
  }
  return plain;
}

std::string_view name_at(std::string_view text) {
  if (text.empty() || (text[0] >= '0' && text[0] <= '9')) return {};
  return text.substr(0, text.find_first_not_of(kNameLetters));
}

// A shell has two of its own, which it does not export.
std::optional<std::string> from_environment(const std::string& name) {
  if (const char* value = getenv(name.c_str())) return value;
  if (name == "UID") return std::to_string(getuid());
  std::array<char, 256> host{};
  if (name == "HOSTNAME" && gethostname(host.data(), host.size() - 1) == 0) return host.data();
  return std::nullopt;
}

class Parser {
 public:
  explicit Parser(std::string_view text) : rest_(text), counted_to_(text.data()) {}

  std::vector<SiteEntry> run() {
    while (skip(" \t\n;"), !rest_.empty()) {
      line_ += static_cast<int>(std::count(counted_to_, rest_.data(), '\n'));
      counted_to_ = rest_.data();
      if (rest_[0] == '#') {
        skip_line();
      } else if (const Status read = attempt([&] { statement(); }); !read) {
        entries_.push_back({line_, "", read.error()});
        skip_line();
      }
    }
    return std::move(entries_);
  }

 private:
  bool take(std::string_view text) {
    if (!rest_.starts_with(text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }
  std::string_view take(size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    return taken;
  }
  std::string_view skip(std::string_view set) { return take(rest_.find_first_not_of(set)); }
  void skip_line() { take(rest_.find('\n')); }
  bool at_one_of(std::string_view set) const { return !rest_.empty() && set.find(rest_[0]) != set.npos; }
  bool at_line_end() const { return rest_.empty() || rest_[0] == '\n'; }
  bool at_assignment() const {
    const std::string_view name = name_at(rest_);
    return !name.empty() && rest_.substr(name.size()).starts_with('=');
  }
  std::string_view skip_blanks() {
    const std::string_view blanks = skip(kBlanks);
    while (take("\\\n")) skip(kBlanks);
    return blanks;
  }

  void statement() {
    const std::string_view start = rest_;
    if (name_at(rest_) == "export" && take("export")) skip_blanks();
    const std::string name(take(name_at(rest_).size()));
    skip_blanks();
    if (!name.empty() && take("=")) {
      entries_.push_back({line_, name, value()});
      newest_[name] = entries_.size() - 1;
    } else if (!newest_.contains(name)) {  // If it does, this is `export NAME`, which changes nothing.
      constexpr size_t kLongestQuote = 80;
      fail(error("'{}' does not set a setting",
                 trim(start.substr(0, std::min(start.find('\n'), kLongestQuote))))
               .advise("write lines such as HKC_KEEP=5"));
    }
  }

  // Unlike a shell, it joins the words, so that `30 min` is a value.
  std::string value() {
    std::string text;
    for (bool first = true;; first = false) {
      const std::string_view blanks = skip_blanks();
      if (at_line_end() || at_one_of(";") || (!blanks.empty() && (at_one_of("#") || at_assignment())))
        return text;
      if (!blanks.empty() && (at_one_of("&|<>(") || (!first && rest_.starts_with("//")))) {
        fail(error("'{}' follows the value", take(rest_.find_first_of(" \t\n")))
                 .advise("start a comment with #, or put the whole value in quotes"));
      }
      if (first && at_one_of("~") && !name_at(rest_.substr(1)).empty())
        fail(error("~NAME is not expanded").advise("write the folder's whole path"));
      if (!first) text += blanks;
      text += word(" \t;", 0);
    }
  }

  std::string word(std::string_view ends, int depth) {
    std::string text;
    while (!at_line_end() && !at_one_of(ends)) {
      refuse_lookalikes();
      if (take("'")) {
        while (!closes("'")) text += letter();
      } else if (take("\"")) {
        while (!closes("\"")) text += take("\\") ? escaped_in_quotes() : expanded(depth, true);
      } else if (take("\\")) {
        if (!rest_.empty() && !take("\n")) text += letter();
      } else {
        text += expanded(depth, false);
      }
    }
    return text;
  }

  bool closes(std::string_view end) {
    if (at_line_end()) fail(error("a closing {} is missing", end));
    return take(end);
  }

  std::string escaped_in_quotes() {
    if (take("\n")) return "";
    return at_one_of("$`\"\\") ? std::string(take(1)) : "\\";
  }

  char letter() {
    const auto code = static_cast<unsigned char>(take(1)[0]);
    if (code < ' ' && code != '\t') fail(error("the value holds the control character {:#04x}", code));
    return static_cast<char>(code);
  }

  // Text that was copied from a web page or a word processor has them.
  void refuse_lookalikes() const {
    for (const std::string_view each : {"\u2018", "\u2019", "\u201c", "\u201d", "\u201e", "\u00a0"}) {
      if (rest_.starts_with(each)) {
        fail(error("the value holds a typographic quote or a no-break space")
                 .advise("type a plain one, or put the whole value in plain quotes"));
      }
    }
  }

  // The next letter, or the value of the variable that starts there.
  std::string expanded(int depth, bool in_quotes) {
    if (rest_.starts_with("$(") || at_one_of("`"))
      fail(error("commands are not run").advise("write the value, or put it in single quotes"));
    if (!take("$")) return {letter()};
    const bool braced = take("{");
    const std::string name(take(name_at(rest_).size()));
    if (name.empty() && !braced && !at_one_of("0123456789$!?#*@-[") && (in_quotes || !at_one_of("'\"")))
      return "$";
    if (!name.empty() && (!braced || take("}"))) return required(name);
    const bool replaces_empty = take(":");
    if (name.empty() || !take("-") || depth == kDeepestDefault) {
      fail(error("only $NAME, ${{NAME}} and ${{NAME:-DEFAULT}} are expanded")
               .advise("for a plain $, put the value in single quotes"));
    }
    const std::optional<std::string> own = look_up(name);
    const bool has_own = own && !(replaces_empty && own->empty());
    const bool was_unneeded = std::exchange(in_unneeded_default_, in_unneeded_default_ || has_own);
    const Result<std::string> fallback = attempt([&] { return word("}", depth + 1); });
    in_unneeded_default_ = was_unneeded;
    fallback.value();
    closes("}");
    return has_own ? *own : *fallback;
  }

  // A shell would make /images of $SCRATCH/images.
  std::string required(const std::string& name) {
    const std::optional<std::string> found = look_up(name);
    if (!found && !in_unneeded_default_)
      fail(error("${} is not set", name).advise(fmt::format("set it, or write ${{{}:-DEFAULT}}", name)));
    return found.value_or("");
  }

  std::optional<std::string> look_up(const std::string& name) {
    const auto own = newest_.find(name);
    if (own != newest_.end()) entries_[own->second].is_used = true;
    std::optional<std::string> found =
        own != newest_.end() ? *entries_[own->second].value : from_environment(name);
    expanded_bytes_ += found ? found->size() : 0;
    if (expanded_bytes_ > kMostExpandedBytes) fail(error("the variables add up to more than 1 MiB"));
    return found;
  }

  std::string_view rest_;
  const char* counted_to_;
  int line_ = 1;
  std::vector<SiteEntry> entries_;
  std::map<std::string, size_t> newest_;
  size_t expanded_bytes_ = 0;
  bool in_unneeded_default_ = false;
};

}  // namespace

std::vector<SiteEntry> parse_site_file(std::string_view text) {
  if (const size_t zero = text.find('\0'); zero != std::string_view::npos) {
    const auto line = static_cast<int>(std::ranges::count(text.substr(0, zero), '\n')) + 1;
    return {{line, "", error("it holds a zero byte, as UTF-16 does").advise("save it as plain UTF-8 text")}};
  }
  const std::string plain = with_plain_line_ends(text);
  return Parser(plain).run();
}

}  // namespace hkc
