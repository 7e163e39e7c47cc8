// What all the commands do with their input.
#pragma once

#include <string_view>

#include "ptx-inject/elf/code_file.h"
#include "ptx-inject/link/kernel_reader.h"
#include "tools/hkc-ptx/request.h"

namespace hkc::ptx::tool {

// Fails if the file holds no GPU code. Images with nothing for the requested device are left out, as long as
// some remain: libraries keep a fatbin for each architecture.
CodeFile open_input(const Request& request);

// The requested device, or else the newest that the image has PTX for.
unsigned device_for(const CodeImage& image, const Request& request);

// The request's options, within what the code was assembled with.
RewriteOptions rewrite_options(const Request& request, const AssemblerOptions& assembled);

// An error if the kernel that is being visited depends on options that are not known.
Status check_options(const KernelReader& program, const std::string& kernel, const RewriteOptions& options);

void write_output(std::string_view text);
// Shows what went wrong with parts of the input, and returns the exit status.
int report_errors(const std::vector<Error>& errors, const Request& request);

}  // namespace hkc::ptx::tool
