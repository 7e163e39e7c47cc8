#include <fcntl.h>

#include <filesystem>

#include "src/base/file.h"
#include "tools/hkc-ptx/input.h"

namespace hkc::ptx::tool {
namespace {

// nvcc adds a fatbin with no code in it to every program, so look for the one that has PTX.
const CodeImage& only_module(const CodeFile& file, const Request& request) {
  const CodeImage* found = nullptr;
  for (const CodeImage& image : file.images) {
    if (ptx_entries({image}).empty() && !select_ptx(image, device_for(image, request))) continue;
    if (found != nullptr) {
      fail(error("it holds several PTX modules").advise("run hkc-ptx extract, and rewrite one of them"));
    }
    found = &image;
  }
  return found != nullptr ? *found : file.images.front();
}

KernelReader read_module(const CodeFile& file, const Request& request) {
  const CodeImage& image = only_module(file, request);
  return KernelReader(select_ptx(image, device_for(image, request)).value());
}

}  // namespace

int rewrite(const Request& request) {
  const bool to_file = request.output != "-";
  if (std::error_code absent; to_file && std::filesystem::equivalent(request.input, request.output, absent)) {
    fail(error("{} is the input, which would be lost", request.output).advise("name another file with -o"));
  }
  const CodeFile file = open_input(request);
  Result<KernelReader> program = attempt([&] { return read_module(file, request); });
  if (!program) fail(program.error().within(request.input));

  const Fd output = to_file ? open_file(request.output, O_WRONLY | O_CREAT | O_TRUNC, 0644).value() : Fd();
  const auto write = [&](std::string_view text) {
    if (!to_file) return write_output(text);
    if (const Status written = write_all(output.get(), text); !written)
      fail(written.error().within(request.output));
  };
  const RewriteOptions options = rewrite_options(request, program->options());
  ModuleRewriter rewriter(program->module(), options);
  write(rewriter.header());
  program->for_each_kernel([&](const std::string& name) {
    if (check_options(*program, name, options)) write(rewriter.variants_of(name));
  });
  return 0;
}

}  // namespace hkc::ptx::tool
