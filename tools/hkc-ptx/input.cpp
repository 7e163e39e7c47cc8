#include "tools/hkc-ptx/input.h"

#include <unistd.h>

#include <algorithm>

#include "ptx-inject/fatbin/cubin.h"
#include "ptx-inject/fatbin/select.h"
#include "ptx-inject/unknown_options.h"
#include "src/base/file.h"
#include "src/base/log.h"
#include "src/base/settings/settings.h"
#include "src/cache/kept_ptx.h"
#include "tools/cli/command.h"

namespace hkc::ptx::tool {
namespace {

unsigned newest_sm(const std::vector<Entry>& entries) {
  const auto rank = [](const Entry& entry) {
    return std::pair(entry.kind == Entry::Kind::ptx, entry.target.sm);
  };
  return entries.empty() ? 0 : std::ranges::max_element(entries, {}, rank)->target.sm;
}

}  // namespace

CodeFile open_input(const Request& request) {
  CodeFile file = open_code_file(request.input).value();
  if (file.images.empty()) {
    fail(error("{} holds no GPU code", request.input)
             .advise("if its kernels are in a shared library, name that library"));
  }
  if (const Result<Settings> settings = load_settings(setting_variables()); settings && cubin_sm(file.bytes))
    cache::KeptPtx(settings->cache_dir).complete(file.images.front(), file.bytes);
  const auto foreign = [&](const CodeImage& image) {
    return driver_pick(image.objects.empty() ? image.entries : image.objects[0], *request.sm) == nullptr;
  };
  if (request.sm && !std::ranges::all_of(file.images, foreign)) std::erase_if(file.images, foreign);
  return file;
}

unsigned device_for(const CodeImage& image, const Request& request) {
  if (request.sm) return *request.sm;
  if (image.objects.empty()) return newest_sm(image.entries);
  return newest_sm(*std::ranges::min_element(image.objects, {}, newest_sm));
}

RewriteOptions rewrite_options(const Request& request, const AssemblerOptions& assembled) {
  RewriteOptions options = request.rewrite;
  options.fmad = options.fmad && assembled.fmad;
  options.max_registers = assembled.max_registers;
  return options;
}

Status check_options(const KernelReader& program, const std::string& kernel, const RewriteOptions& options) {
  return program.options().known ? Status() : check_options_do_not_matter(program.module(), kernel, options);
}

void write_output(std::string_view text) {
  const Status written = write_all(STDOUT_FILENO, text);
  if (!written) fail(written.error().within("standard output"));
}

int report_errors(const std::vector<Error>& errors, const Request& request) {
  for (const Error& error : errors) log_error("{}", error.within(request.input).message());
  return errors.empty() ? 0 : cli::kExitNo;
}

}  // namespace hkc::ptx::tool
