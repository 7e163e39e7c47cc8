#include "src/usage/describe.h"

#include <cstdio>

#include "src/base/format.h"
#include "src/base/settings/settings.h"
#include "src/base/version.h"

namespace hkc::cli {
namespace {

using Words = std::vector<std::string>;

Words split(std::string_view text, std::string_view separator) {
  Words parts;
  for (size_t end = 0; (end = text.find(separator)) != std::string_view::npos;) {
    parts.emplace_back(text.substr(0, end));
    text.remove_prefix(end + separator.size());
  }
  parts.emplace_back(text);
  return parts;
}

std::string join(const Words& parts, std::string_view separator) {
  std::string text;
  for (size_t i = 0; i < parts.size(); ++i) text.append(i == 0 ? "" : separator).append(parts[i]);
  return text;
}

std::string replace(std::string_view text, std::string_view from, std::string_view to) {
  return join(split(text, from), to);
}

std::string invocation(const Tool& tool, const Command& command) {
  return command.name.empty() ? tool.name : tool.name + " " + command.name;
}

// What follows the invocation.
std::string synopsis(const Command& command) {
  std::string required;
  bool has_flags = false;
  for (const Option& option : command.options) {
    if (option.is_operand()) {
      required += option.required ? " " + option.name : " [" + option.name + "]";
    } else if (option.required) {
      required += " " + split(option.name, ",")[0] + " " + option.value;
    } else {
      has_flags = true;
    }
  }
  return (has_flags ? " [OPTION]..." : "") + required + (command.runs_program ? " -- CMD [ARG...]" : "");
}

std::string label(const Option& option) {
  return replace(option.name, ",", ", ") + (option.value.empty() ? "" : " " + option.value);
}

// Each line starts with a zero-width character, so that none is taken for a request. One that goes on with a
// sentence is filled.
std::string roff(std::string_view text) {
  const std::string escaped = replace(replace(replace(text, "\\", "\\e"), "-", "\\-"), "'", "\\(aq");
  std::string lines;
  for (const std::string& line : split(escaped, "\n"))
    lines += (lines.empty() ? "\\&" : islower(line[0]) != 0 ? "\n\\&" : "\n.br\n\\&") + line;
  return lines;
}

std::string exit_statuses(const Tool& tool) {
  std::string text = "0 on success, 1 for a negative answer, 2 for wrong usage.";
  for (const Command& command : tool.commands) {
    if (command.failure_status != kExitFailure) continue;
    text += fmt::format("\nThe command {} exits as the program does, or with {} for a failure of its own.",
                        invocation(tool, command), kExitFailure);
  }
  return text;
}

std::string man_page(const Tool& tool) {
  std::string title = tool.name;
  for (char& c : title) c = static_cast<char>(toupper(c));
  std::string page = fmt::format(".TH {} 1 \"\" \"hkc {}\"\n.ad l\n.nh\n.SH NAME\n{} \\- {}\n.SH SYNOPSIS\n",
                                 title, version(), tool.name, roff(tool.summary).substr(2));
  for (const Command& command : tool.commands) {
    page += fmt::format("\\fB{}\\fR{}\n.br\n", roff(invocation(tool, command)), roff(synopsis(command)));
  }
  page += ".SH DESCRIPTION\nEvery command also takes \\fB\\-\\-help\\fR and \\fB\\-\\-version\\fR.\n";
  for (const Command& command : tool.commands) {
    page += fmt::format(".SS {}\n{}\n", roff(invocation(tool, command)), roff(command.summary));
    std::string group;
    for (const Option& option : command.options) {
      if (option.group != group) page += fmt::format(".PP\n\\fI{}\\fR\n", roff(option.group));
      group = option.group;
      page += fmt::format(".TP\n\\fB{}\\fR\n{}\n", roff(label(option)), roff(option.help));
    }
  }
  Words others;
  for (const std::string name : {"hkc", "hkc-restart", "hkc-ptx"}) {
    if (name != tool.name) others.push_back("\\fB" + roff(name) + "\\fR(1)");
  }
  return page +
         fmt::format(".SH EXIT STATUS\n{}\n.SH SEE ALSO\n{}, and the manual in \\fIshare/doc/hkc\\fR.\n",
                     roff(exit_statuses(tool)), join(others, ", "));
}

// The words of a line "Takes a, b or c".
std::string choices(const Option& option) {
  constexpr std::string_view kTakes = "Takes ";
  for (const std::string& line : split(option.help, "\n")) {
    if (!line.starts_with(kTakes)) continue;
    const std::string list = replace(replace(line.substr(kTakes.size()), " or ", ","), ", ", ",");
    if (list.find_first_not_of("abcdefghijklmnopqrstuvwxyz-,") == std::string::npos)
      return replace(list, ",", " ");
  }
  return "";
}

// Bash that completes the option's value. Where it offers nothing, the shell falls back on file names.
std::string offer(const Option& option) {
  const std::string& kind = option.is_operand() ? option.name : option.value;
  if (const std::string words = choices(option); !words.empty()) return "_offer -W '" + words + "'";
  if (kind == "DIR" || kind == "FOLDER") return "compopt -o filenames; _offer -d";
  if (kind.starts_with("IMAGE")) return "compopt -o filenames; _offer -o plusdirs -f -X '!*.hkc'";
  if (kind == "PID") return "_offer -W \"$(cd /proc && echo [0-9]*)\"";
  return ":";
}

std::string complete_command(const Command& command) {
  Words flags{"--help", "--version"};
  std::string values;
  std::string operand = command.runs_program ? "_offer -c" : ":";
  for (const Option& option : command.options) {
    if (option.is_operand()) {
      operand = offer(option);
      continue;
    }
    flags.push_back(replace(option.name, ",", " "));
    if (!option.value.empty())
      values += fmt::format("        {}) {} ;;\n", replace(option.name, ",", " | "), offer(option));
  }
  return fmt::format(R"(    {})
      case $previous in
{}        *) if [[ $word == -* && $previous != -- ]]; then _offer -W '{}'; else {}; fi ;;
      esac
      ;;
)",
                     command.name.empty() ? "*" : command.name, values, join(flags, " "), operand);
}

std::string bash_completion(const Tool& tool) {
  Words names{"--help", "--version"};
  std::string cases;
  for (const Command& command : tool.commands) {
    names.push_back(command.name);
    cases += complete_command(command);
  }
  const std::string first =
      names.back().empty()
          ? ""
          : fmt::format("  if ((COMP_CWORD == 1)); then _offer -W '{}'; return; fi\n", join(names, " "));
  const std::string script = fmt::format(R"(# bash completion for {0}
_offer() {{ mapfile -t COMPREPLY < <(compgen "$@" -- "$word"); }}
{1}() {{
  local word=${{COMP_WORDS[COMP_CWORD]}} previous=${{COMP_WORDS[COMP_CWORD - 1]}} i
  COMPREPLY=()
  # The shell splits --flag=value into three words.
  if [[ $word == = ]]; then word=; elif [[ $previous == = ]]; then previous=${{COMP_WORDS[COMP_CWORD - 2]}}; fi
  # A program's own arguments.
  for ((i = 1; i < COMP_CWORD - 1; i++)); do [[ ${{COMP_WORDS[i]}} != -- ]] || return 0; done
{2}  case ${{COMP_WORDS[1]}} in
{3}  esac
}}
complete -o default -F {1} {0}
)",
                                         tool.name, "_" + replace(tool.name, "-", "_"), first, cases);
  return replace(script, "_offer", "_hkc_offer");
}

}  // namespace

std::string help_text(const Tool& tool) {
  const Command& command = tool.commands.at(0);
  std::string text = fmt::format("Usage: {}{}\n{}\n\n", tool.name, synopsis(command), command.summary);
  std::vector<Option> options = command.options;
  options.push_back({"-h,--help", "", "Show this help"});
  options.push_back({"--version", "", "Show the version"});
  for (const Option& option : options)
    text +=
        fmt::format("  {:<16} {}\n", label(option), replace(option.help, "\n", "\n" + std::string(19, ' ')));
  return text;
}

bool print_description(const Tool& tool, std::string_view argument) {
  const bool manual = argument == "--print-manual";
  if (!manual && argument != "--print-completion") return false;
  std::fputs((manual ? man_page(tool) : bash_completion(tool)).c_str(), stdout);
  return true;
}

}  // namespace hkc::cli
