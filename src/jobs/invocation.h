// How a job was started: what the user typed, which after an exec is no longer the program's own command
// line. `hkc run` puts it into the environment, and the library copies it into each image. A restart compares
// it with the command that asks to go on.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "src/base/error.h"
#include "src/base/hash.h"
#include "src/jobs/place.h"

namespace hkc::jobs {

// Holds to_text() of the job's Invocation.
inline constexpr const char* kInvocationVariable = "_HKC_INVOCATION";
// Names the job of an `hkc run --resume` above this process, whose invocation stands for all of that job.
inline constexpr const char* kResumableJobVariable = "_HKC_RESUMABLE_JOB";

// A program or script, as it was when the job started.
struct ProgramStamp {
  std::string path;
  Hash contents;

  // Nothing unless `path` is a regular file that can be read.
  static std::optional<ProgramStamp> of(const std::string& path);
  void fields(auto& io) { io(path, contents); }
};

struct Invocation {
  std::vector<std::string> command;  // The end of a very long one is replaced by its hash.
  // The path of standard input, or empty if it has none. Unknown if it may be a launcher's pipe.
  std::optional<std::string> input;
  Place place;
  std::string program;                 // The path of the command's first word.
  std::vector<ProgramStamp> programs;  // That file, and the scripts among its arguments.

  // With this process's standard input and working directory.
  static Invocation of(const std::vector<std::string>& command, const std::string& program,
                       const std::string& image_folder);
  // Nothing for an empty text. fail()s on one that is damaged.
  static std::optional<Invocation> from_text(const std::string& text);
  std::string to_text() const;

  // One word, which is another for another command or input.
  std::string digest() const;
  // As a shell would take it.
  std::string describe() const;
  // Adds the stamp of a program that the command has come to run.
  void add_program(const std::string& path);

  void fields(auto& io) { io(command, input, place.start_folder, place.image_folder, program, programs); }
};

// The path of this process's standard input. Empty for a terminal, a device, a pipe or a deleted file.
std::string input_path();

// The command that asks to go on with a job.
struct Claimant {
  Invocation invocation;
  bool name_is_given = false;  // A name that was made up shows already that the command is the same.
  std::vector<Move> maps;      // From --map.

  // For hkc-restart's command line. from_text() fail()s on one that is damaged.
  static Claimant from_text(const std::string& text);
  std::string to_text() const;

  bool has_command_of(const Invocation& saved) const;
  bool has_input_of(const Invocation& saved) const;
  // For an image that has only the program's own arguments. False only if they show another command.
  bool may_have_started(const std::vector<std::string>& arguments) const;

  void fields(auto& io) { io(invocation, name_is_given, maps); }
};

// The programs of `saved` that now have other contents, where they are now that its images lie in
// `image_folder`.
std::vector<std::string> changed_programs(const Invocation& saved, const std::string& image_folder);

}  // namespace hkc::jobs
