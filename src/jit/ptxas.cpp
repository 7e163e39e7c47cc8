// ptxas as a process of the job. Its command line says what its cubin is made from.
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>

#include "ptx-inject/fatbin/embedded_ptx.h"
#include "src/base/settings/settings.h"
#include "src/cache/kept_ptx.h"
#include "src/jit/library.h"

namespace hkc::jit {
namespace {

struct Assembly {
  std::string input;
  std::string output;
  std::string options;
  std::string text;  // Of the input, at the start.
  std::string stamp_of_output;
  pid_t process = getpid();
};

// Changes when the file is written.
std::string stamp_of(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return "";
  return fmt::format("{} {} {} {}", status.st_ino, status.st_size, status.st_ctim.tv_sec,
                     status.st_ctim.tv_nsec);
}

// What is neither one file named *.ptx nor the output counts as an option, which is judged when it is used.
Assembly read_command(char** argv) {
  Assembly assembly;
  for (char** each = argv + 1; *each != nullptr; ++each) {
    const std::string_view word = *each;
    if ((word == "-o" || word == "--output-file") && each[1] != nullptr) {
      assembly.output = *++each;
    } else if (word.starts_with("-o=") || word.starts_with("--output-file=")) {
      assembly.output = word.substr(word.find('=') + 1);
    } else if (word.ends_with(".ptx") && !word.starts_with('-')) {
      if (!assembly.input.empty()) fail(error("ptxas has several inputs"));
      assembly.input = word;
    } else {
      assembly.options += fmt::format("{} ", word);
    }
  }
  return assembly;
}

void keep_ptx_of_assembly(const Assembly& assembly) {
  if (stamp_of(assembly.output) == assembly.stamp_of_output) return;
  if (read_regular_file(assembly.input) != assembly.text) fail(error("{} has changed", assembly.input));
  const std::string cubin = read_regular_file(assembly.output);
  const cache::KeptPtx kept(settings().cache_dir);
  // If this is only a wrapper of that name, the real ptxas has been first.
  if (!kept.has(cubin))
    kept.keep(cubin, {assembly.text}, ptx::recorded_options(cubin).value_or(assembly.options));
}

void after_assembly(int status, void* argument) {
  const std::unique_ptr<Assembly> assembly(static_cast<Assembly*>(argument));
  if (status == 0 && assembly->process == getpid()) aside([&] { keep_ptx_of_assembly(*assembly); });
}

}  // namespace

void watch_own_assembly(char** argv) {
  aside([&] {
    auto assembly = std::make_unique<Assembly>(read_command(argv));
    if (assembly->input.empty() || assembly->output.empty() || settings().cache_dir.empty()) return;
    assembly->text = read_regular_file(assembly->input);
    assembly->stamp_of_output = stamp_of(assembly->output);
    on_exit(after_assembly, assembly.release());
  });
}

}  // namespace hkc::jit
