#include "tests/unit/ptx_read/inputs.h"

#include <cstring>

#include "ptx-inject/parse/parser.h"
#include "src/base/file.h"
#include "tests/support/child.h"
#include "tests/support/paths.h"

namespace hkc::ptx::test {
namespace {

void store(std::string& bytes, size_t offset, uint64_t value, size_t size) {
  std::memcpy(bytes.data() + offset, &value, size);
}

std::string entry_of(const std::string& description, const std::string& options) {
  const std::string target = description.substr(description.find(' ') + 1);
  const bool is_ptx = description.starts_with("ptx");
  const std::string payload = is_ptx ? ".version 8.8\n.target sm_" + target + "\n" : "code";
  std::string header = std::string(72, '\0') + options;
  store(header, 0, is_ptx ? 1 : description.starts_with("lto") ? 8 : 2, 2);
  store(header, 4, header.size(), 4);
  store(header, 8, payload.size(), 8);
  store(header, 20, 64, 4);
  store(header, 28, std::stoul(target), 4);
  store(header, 40, target.ends_with('a') ? 0x100000 : target.ends_with('f') ? 0x200000 : 0, 8);
  store(header, 64, 72, 4);
  store(header, 68, options.size(), 4);
  return header + payload;
}

}  // namespace

Module module_of(const std::string& declarations) { return parse(kHeader + declarations).value(); }

std::string kernel_with(const std::string& body) {
  return ".entry k() { .reg .pred %p<4>; .reg .b32 %r<100>; .reg .b64 %rd<4>; .reg .f32 %f<4>;\n" + body +
         "\n}\n";
}

std::string input_path(const std::string& name) { return hkc::test::built("ptx-inputs/" + name); }
std::string input(const std::string& name) { return read_file(input_path(name)).value(); }

std::string assemble(const std::string& ptx, const std::string& arch, std::vector<std::string> options) {
  const hkc::test::TempDir folder;
  write_file(folder / "in.ptx", ptx).value();
  options.insert(options.begin(),
                 {hkc::test::toolkit("bin/ptxas"), "-arch", arch, folder / "in.ptx", "-o", folder / "out"});
  const auto outcome = hkc::test::run({options});
  if (outcome.status != 0) fail(error("ptxas: {}", outcome.err));
  return read_file(folder / "out").value();
}

std::string fatbin_of(const std::vector<std::string>& entries, const std::string& options) {
  std::string bytes("\x50\xed\x55\xba\x01\x00\x10\x00--------", 16);
  for (const std::string& entry : entries) bytes += entry_of(entry, options);
  store(bytes, 8, bytes.size() - 16, 8);
  return bytes;
}

testing::AssertionResult contains(std::string_view text, std::string_view part) {
  if (text.find(part) != std::string_view::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "\"" << part << "\" is not in: " << text;
}

}  // namespace hkc::ptx::test
