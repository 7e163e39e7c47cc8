// nvJitLink. The PTX of its cubin is that of its inputs, unless it optimises them together.
#include <algorithm>
#include <map>
#include <mutex>

#include "ptx-inject/fatbin/cubin.h"
#include "ptx-inject/fatbin/embedded_ptx.h"
#include "ptx-inject/fatbin/select.h"
#include "src/base/settings/settings.h"
#include "src/cache/kept_ptx.h"
#include "src/jit/library.h"

namespace hkc::jit {
namespace {

struct LinkInput {
  uint32_t type = 0;  // An nvJitLinkInputType.
  std::string bytes;
};

struct Link {
  std::vector<std::string> options;
  std::vector<LinkInput> inputs;
};

// A link is here only while we have all of its inputs.
class OpenLinks {
 public:
  static OpenLinks& all() {
    static OpenLinks& instance = *new OpenLinks;
    return instance;
  }

  void put(uintptr_t handle, Link link) {
    const std::lock_guard lock(mutex_);
    links_[handle] = std::move(link);
  }

  std::optional<Link> take(uintptr_t handle) {
    const std::lock_guard lock(mutex_);
    auto node = links_.extract(handle);
    return node ? std::optional(std::move(node.mapped())) : std::nullopt;
  }

 private:
  std::mutex mutex_;
  std::map<uintptr_t, Link> links_;
};

// `read` gives the input's bytes, or fail()s.
int watch_input(void* real, const Words& arguments, const std::function<std::string()>& read) {
  const int result = call(real, arguments);
  aside([&] {
    std::optional<Link> link = OpenLinks::all().take(arguments[0]);
    if (!link || result != 0) return;
    link->inputs.push_back({static_cast<uint32_t>(arguments[1]), read()});
    OpenLinks::all().put(arguments[0], std::move(*link));
  });
  return result;
}

// Every release of CUDA 12 has the names of 12.0. Those with no version came later.
Library linker_holding(void* function) {
  if (Library(function, "nvJitLink").has("Create")) return {function, "nvJitLink"};
  return {function, "__nvJitLink", "_12_0"};
}

std::string link_again(const Library& linker, const Link& link, const char* added_option) {
  std::vector<const char*> options{added_option};
  for (const std::string& option : link.options) options.push_back(option.c_str());
  uintptr_t handle = 0;
  Result<std::string> cubin = attempt([&] {
    linker.run("Create", {word(&handle), options.size(), word(options.data())});
    for (const LinkInput& input : link.inputs)
      linker.run("AddData",
                 {handle, input.type, word(input.bytes.data()), input.bytes.size(), word("input")});
    linker.run("Complete", {handle});
    return linker.fetch("GetLinkedCubin", handle);
  });
  if (handle != 0) linker.run("Destroy", {word(&handle)});
  return std::move(cubin).value();
}

// The linker gives either the cubin or the PTX that it has made, and nothing says that two links agree. So it
// is asked for a cubin that carries its PTX, and that has to have the same machine code.
void keep_optimised_ptx(const cache::KeptPtx& kept, const Library& linker, const Link& link,
                        std::string_view cubin) {
  const std::string twin =
      ptx::has_embedded_ptx(cubin) ? std::string(cubin) : link_again(linker, link, "-Xptxas=-lineinfo");
  if (!ptx::cubins_run_alike(cubin, twin)) fail(error("nvJitLink made other code the second time"));
  if (!ptx::has_embedded_ptx(twin)) fail(error("only some of nvJitLink's inputs are link-time IR"));
  std::optional<std::string> options = ptx::recorded_options(cubin);
  if (!options && leave_assembler_alone(link.options)) options = "";
  const std::string text = ptx::embedded_ptx(twin).value();
  kept.keep(cubin, {text}, options);
}

void keep_ptx_of_inputs(const cache::KeptPtx& kept, const Link& link, std::string_view cubin) {
  std::vector<ptx::CodeImage> inputs;
  inputs.reserve(link.inputs.size());
  for (const LinkInput& input : link.inputs)
    inputs.push_back(kept.capture(std::string_view(input.bytes)).value());
  const std::vector<ptx::Source> sources =
      ptx::select_ptx(ptx::linked_image(inputs), ptx::cubin_sm(cubin).value()).value();
  std::optional<std::string> options = ptx::recorded_options(cubin, sources.size());
  const auto is_text = [](const LinkInput& each) {
    return !ptx::is_elf(each.bytes) && !ptx::is_fatbin(each.bytes);
  };
  if (!options && leave_assembler_alone(link.options) && std::ranges::all_of(link.inputs, is_text))
    options = "";
  std::vector<std::string_view> texts;
  texts.reserve(sources.size());
  for (const ptx::Source& source : sources) texts.push_back(source.text);
  kept.keep(cubin, texts, options);
}

void keep_ptx_of_link(const Library& linker, uintptr_t handle, const char* output) {
  const std::optional<Link> link = OpenLinks::all().take(handle);
  if (!link) return;
  size_t size = 0;
  linker.run("GetLinkedCubinSize", {handle, word(&size)});
  const std::string_view cubin(output, size);
  const cache::KeptPtx kept(settings().cache_dir);
  if (kept.has(cubin)) return;
  const bool optimises =
      std::ranges::any_of(link->options, [](std::string_view option) { return option.starts_with("-lto"); });
  optimises ? keep_optimised_ptx(kept, linker, *link, cubin) : keep_ptx_of_inputs(kept, *link, cubin);
}

}  // namespace

// nvJitLinkCreate(&handle, count, options)
int watch_create_link(void* real, const Words& arguments) {
  const int result = call(real, arguments);
  if (result == 0)
    aside([&] {
      OpenLinks::all().put(*pointer<uintptr_t>(arguments[0]), {strings_at(arguments[2], arguments[1])});
    });
  return result;
}

// nvJitLinkAddData(handle, type, data, size, name)
int watch_add_data(void* real, const Words& arguments) {
  return watch_input(real, arguments, [&] {
    if (arguments[3] > kLargestInput) fail(error("an input of nvJitLink has {} bytes", arguments[3]));
    return std::string(pointer<const char>(arguments[2]), arguments[3]);
  });
}

// nvJitLinkAddFile(handle, type, path)
int watch_add_file(void* real, const Words& arguments) {
  return watch_input(real, arguments, [&] { return read_regular_file(pointer<const char>(arguments[2])); });
}

// nvJitLinkGetLinkedCubin(handle, output)
int watch_get_linked_cubin(void* real, const Words& arguments) {
  const int result = call(real, arguments);
  if (result == 0)
    aside([&] { keep_ptx_of_link(linker_holding(real), arguments[0], pointer<char>(arguments[1])); });
  return result;
}

// nvJitLinkDestroy(&handle)
int watch_destroy_link(void* real, const Words& arguments) {
  if (arguments[0] != 0) OpenLinks::all().take(*pointer<uintptr_t>(arguments[0]));
  return call(real, arguments);
}

}  // namespace hkc::jit
