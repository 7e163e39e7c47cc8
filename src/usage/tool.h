// A tool's commands, as data. Its parser, its help, its man page and its completion are built from these.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace hkc::cli {

inline constexpr int kExitNo = 1;
inline constexpr int kExitUsage = 2;

struct Option {
  std::string name;   // "--json", "-o,--output", or for an operand "IMAGE".
  std::string value;  // What a flag's value is called. Empty for a switch or an operand.
  std::string help;   // If a line of it is "Takes a, b or c", the shell completes those words.
  bool required = false;
  std::string group;  // Its heading in the help, if the command has any. A group's options follow each other.

  bool is_operand() const { return !name.starts_with('-'); }
};

struct Arguments {
  std::map<std::string, std::string> given;               // By Option::name. The last value counts.
  std::map<std::string, std::vector<std::string>> every;  // All values, for flags that may be repeated.
  std::vector<std::string> program;                       // The CMD... of a command that runs one.

  bool has(const std::string& name) const { return given.contains(name); }
  const std::string& operator[](const std::string& name) const { return given.at(name); }
};

struct Command {
  std::string name;  // Empty for the only command of a tool that has no others.
  std::string summary;
  std::vector<Option> options;
  // Returns the exit status. If it fail()s, the error is shown and the status is `failure_status`.
  int (*run)(const Arguments&) = nullptr;
  int failure_status = kExitNo;
  bool runs_program = false;
};

struct Tool {
  std::string name;
  std::string summary;
  std::vector<Command> commands;
};

}  // namespace hkc::cli
