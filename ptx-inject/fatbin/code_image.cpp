#include "ptx-inject/fatbin/code_image.h"

#include <algorithm>
#include <cstring>

#include "ptx-inject/fatbin/cubin.h"
#include "ptx-inject/fatbin/embedded_ptx.h"
#include "ptx-inject/parse/parser.h"

namespace hkc::ptx {
namespace {

constexpr std::string_view kWrapperMagic = "\xb1\x43\x62\x46";
// Stands for the size of a fatbin or a cubin in memory, whose headers alone say where it ends.
constexpr size_t kUnbounded = size_t{1} << 40;

// As in the toolkit's fatbinary_section.h.
struct Wrapper {
  uint32_t magic;
  uint32_t version;
  const char* fatbin;
  const char* const* objects;  // In version 2: fatbins, then null.
};

void keep_payload(Entry& entry) {
  entry.storage = std::make_shared<const std::string>(entry.payload);
  entry.payload = *entry.storage;
}

// The cheap tests come first: looking into every cubin of a library would read much of it from disk.
bool alone_has_its_ptx(const Entry& cubin, const std::vector<Entry>& entries) {
  if (cubin.kind != Entry::Kind::cubin || !cubin.names_source || cubin.packing != Entry::Packing::plain)
    return false;
  const auto is_its_ptx = [&](const Entry& other) {
    return other.kind == Entry::Kind::ptx && other.target == cubin.target;
  };
  return std::ranges::none_of(entries, is_its_ptx) && has_embedded_ptx(cubin.payload);
}

std::vector<Entry> capture_fatbin(std::string_view bytes) {
  std::vector<Entry> entries = read_fatbin(bytes).value().entries;
  unsigned oldest_ptx = ~0U;
  for (const Entry& entry : entries) {
    if (entry.kind == Entry::Kind::ptx) oldest_ptx = std::min(oldest_ptx, entry.target.sm);
  }
  for (Entry& entry : entries) {
    const bool source_matters = entry.kind == Entry::Kind::cubin && entry.target.sm >= oldest_ptx;
    if (entry.kind == Entry::Kind::ptx || (source_matters && entry.packing != Entry::Packing::plain) ||
        alone_has_its_ptx(entry, entries)) {
      keep_payload(entry);
      continue;
    }
    if (source_matters) entry.source_sm = cubin_source_sm(entry.payload);
    entry.payload = {};
  }
  return entries;
}

std::vector<Entry> capture_fatbin_at(const char* fatbin) {
  if (fatbin == nullptr) fail(error("the fatbin wrapper holds a null pointer"));
  return capture_fatbin({fatbin, kUnbounded});
}

CodeImage capture_wrapper(const void* image) {
  Wrapper wrapper{};
  std::memcpy(&wrapper, image, sizeof wrapper);
  if (wrapper.version != 1 && wrapper.version != 2) {
    fail(error("fatbin wrapper version {} is unknown", wrapper.version));
  }
  CodeImage captured{capture_fatbin_at(wrapper.fatbin)};
  if (wrapper.version == 2 && wrapper.objects != nullptr) {
    for (const char* const* object = wrapper.objects; *object != nullptr; ++object) {
      captured.objects.push_back(capture_fatbin_at(*object));
    }
  }
  return captured;
}

Entry capture_cubin(std::string_view bytes) {
  Entry entry{.kind = Entry::Kind::cubin, .target = {cubin_sm(bytes).value()}, .is_bare = true};
  if (has_embedded_ptx(bytes)) {
    entry.payload = whole_cubin(bytes);
    keep_payload(entry);
  }
  return entry;
}

}  // namespace

Target target_of_text(std::string_view text) {
  const std::string name = parse_header(text).value().target;
  const auto target = target_named(name);
  if (!target) fail(error("the PTX target '{}' is unknown", name));
  return *target;
}

CodeImage image_of_text(std::string text) {
  const auto storage = std::make_shared<const std::string>(std::move(text));
  return {{Entry{.kind = Entry::Kind::ptx,
                 .target = target_of_text(*storage),
                 .payload = *storage,
                 .storage = storage}}};
}

void add_sources_of_cubin(CodeImage& image, std::vector<Entry> objects) {
  Entry& cubin = image.entries.at(0);
  cubin = {.kind = Entry::Kind::cubin, .target = cubin.target, .is_bare = true};
  if (objects.size() != 1) {
    for (Entry& object : objects) image.objects.push_back({std::move(object)});
    return;
  }
  cubin.source_sm = objects[0].target.sm;
  cubin.target.reach = objects[0].target.reach;
  image.entries.push_back(std::move(objects[0]));
}

std::string_view extent_of_image(const void* image) {
  const auto* start = static_cast<const char*>(image);
  // No magic number holds a NUL, so this stays within even the shortest text.
  const std::string_view magic(start, strnlen(start, kWrapperMagic.size()));
  if (magic == kWrapperMagic) return magic;
  return is_fatbin(magic) || is_elf(magic) ? std::string_view(start, kUnbounded) : std::string_view(start);
}

Result<CodeImage> capture_image(const void* image) {
  if (image == nullptr) return error("the code to load is a null pointer");
  const std::string_view bytes = extent_of_image(image);
  return bytes == kWrapperMagic ? attempt([&] { return capture_wrapper(image); }) : capture_image(bytes);
}

Result<CodeImage> capture_image(std::string_view bytes) {
  return attempt([&]() -> CodeImage {
    if (bytes.starts_with(kWrapperMagic)) fail(error("a fatbin wrapper means nothing outside its program"));
    if (is_fatbin(bytes)) return {capture_fatbin(bytes)};
    if (is_elf(bytes)) return {{capture_cubin(bytes)}};
    return image_of_text(std::string(bytes));
  });
}

CodeImage linked_image(const std::vector<CodeImage>& inputs) {
  CodeImage linked;
  for (const CodeImage& input : inputs) {
    if (input.objects.empty()) linked.objects.push_back(input.entries);
    linked.objects.insert(linked.objects.end(), input.objects.begin(), input.objects.end());
  }
  return linked;
}

}  // namespace hkc::ptx
