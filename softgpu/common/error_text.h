// Words for error codes, for both libraries.
#pragma once

#include <cctype>
#include <map>
#include <string>
#include <string_view>

namespace softgpu {

// The names of one enumeration's codes, and each name as a phrase: "illegal address".
class ErrorTexts {
 public:
  struct Text {
    const char* name;
    std::string phrase;
  };

  ErrorTexts(std::string_view prefix, std::initializer_list<std::pair<int, const char*>> names) {
    for (const auto& [code, name] : names) {
      texts_[code] = {name, code == 0 ? "no error" : phrase(std::string_view(name).substr(prefix.size()))};
    }
  }

  const Text* find(int code) const {
    const auto found = texts_.find(code);
    return found == texts_.end() ? nullptr : &found->second;
  }

 private:
  static std::string phrase(std::string_view name) {
    std::string words;
    char previous = 0;
    for (const char letter : name) {
      if (std::isupper(letter) != 0 && std::islower(previous) != 0) words += ' ';
      words += letter == '_' ? ' ' : static_cast<char>(std::tolower(letter));
      previous = letter;
    }
    return words;
  }

  std::map<int, Text> texts_;
};

}  // namespace softgpu
