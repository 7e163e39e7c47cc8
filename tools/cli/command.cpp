#include "tools/cli/command.h"

#include <CLI/CLI.hpp>
#include <algorithm>

#include "src/base/log.h"
#include "src/base/version.h"
#include "src/usage/describe.h"

namespace hkc::cli {
namespace {

// Newer versions of CLI11, such as the one in the packages, drop the word "Usage".
struct LabelledUsage : CLI::Formatter {
  std::string make_usage(const CLI::App* app, std::string name) const override {
    const std::string usage = CLI::Formatter::make_usage(app, std::move(name));
    return usage.starts_with("Usage") ? usage : "Usage: " + usage.substr(usage.find_first_not_of('\n'));
  }
};

std::map<std::string, CLI::Option*> declare(CLI::App& parent, const Command& command) {
  CLI::App& app = *parent.add_subcommand(command.name, command.summary);
  app.set_version_flag("--version", parent.get_name() + " " + version());
  if (command.runs_program)
    app.footer(fmt::format("The program comes last: {} {} [OPTIONS] -- CMD [ARG...]", parent.get_name(),
                           command.name));
  if (!command.options.empty() && !command.options[0].group.empty()) {
    app.get_help_ptr()->group(command.options[0].group);
    app.get_version_ptr()->group(command.options[0].group);
  }
  std::map<std::string, CLI::Option*> declared;
  for (const Option& option : command.options) {
    const bool operand = option.is_operand();
    CLI::Option* added = operand || !option.value.empty()
                             ? app.add_option(option.name)->type_name(option.value)
                             : app.add_flag(option.name);
    if (!operand) added->take_last();
    if (!option.group.empty()) added->group(option.group);
    declared[option.name] = added->description(option.help)->required(option.required);
  }
  return declared;
}

// Takes the program and its arguments off the end of `words`, so that the parser never interprets them.
std::vector<std::string> take_program(const Command& command, std::vector<std::string>& words) {
  size_t start = 1;
  while (start < words.size() && words[start].starts_with('-') && words[start] != "--") {
    // An option may have several names, as in "-o,--output".
    const auto option = std::ranges::find_if(command.options, [&](const Option& each) {
      return ("," + each.name + ",").find("," + words[start] + ",") != std::string::npos;
    });
    start += option != command.options.end() && !option->value.empty() ? 2 : 1;
  }
  if (start >= words.size()) return {};
  std::vector<std::string> program(words.begin() + start + (words[start] == "--" ? 1 : 0), words.end());
  words.resize(start);
  return program;
}

int wrong_usage(const std::string& problem, const std::string& command) {
  log_error("{}; see '{} --help'", problem, command);
  return kExitUsage;
}

}  // namespace

int dispatch(const Tool& tool, std::vector<std::string> words) {
  if (words.size() == 1 && print_description(tool, words[0])) return 0;
  const std::vector<Command>& commands = tool.commands;
  CLI::App app(tool.summary, tool.name);
  app.set_version_flag("--version", tool.name + " " + version());
  app.formatter(std::make_shared<LabelledUsage>());
  app.require_subcommand(1);
  std::map<std::string, std::map<std::string, CLI::Option*>> options;
  for (const Command& command : commands) options[command.name] = declare(app, command);

  const auto command = std::ranges::find(commands, words.empty() ? "" : words[0], &Command::name);
  const bool known = command != commands.end();
  if (!known && !words.empty() && !words[0].starts_with('-'))
    return wrong_usage("'" + words[0] + "' is not a command", tool.name);
  const std::string typed = known ? tool.name + " " + command->name : tool.name;
  Arguments arguments;
  if (known && command->runs_program) arguments.program = take_program(*command, words);
  try {
    app.parse(std::vector<std::string>(words.rbegin(), words.rend()));
  } catch (const CLI::ParseError& problem) {
    return problem.get_exit_code() == 0 ? app.exit(problem) : wrong_usage(problem.what(), typed);
  }
  if (!known) return wrong_usage("the command must come first", typed);
  if (command->runs_program && arguments.program.empty()) return wrong_usage("no program to run", typed);
  for (const auto& [name, option] : options[command->name]) {
    if (option->count() == 0) continue;
    arguments.every[name] = option->results();
    arguments.given[name] = option->results().back();
  }

  const Result<int> status = attempt([&] {
    try {
      return command->run(arguments);
    } catch (const std::bad_alloc&) {
      fail(error("there is not enough memory for this input").advise("check that it is the right one"));
    }
  });
  if (!status) log_error("{}", status.error().message());
  return status ? *status : command->failure_status;
}

}  // namespace hkc::cli
