#include "ptx-inject/elf/code_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cstring>

#include "ptx-inject/elf/elf_file.h"
#include "ptx-inject/elf/ptx_text.h"
#include "ptx-inject/fatbin/cubin.h"
#include "src/base/file.h"
#include "src/base/size_limit.h"

namespace hkc::ptx {
namespace {

using Entries = std::vector<Entry>;

constexpr std::string_view kLinkedSection = ".nv_fatbin";
constexpr std::string_view kRelocatableSection = "__nv_relfatbin";
constexpr SizeLimit kBinaryLimit{uint64_t{64} << 30, "a file of GPU code"};
constexpr SizeLimit kTextLimit{1 << 30, "text, and for anything that comes through a pipe"};

// For bytes that hold nothing but fatbins and padding, so that anything else is damage.
std::vector<Entries> read_fatbins(std::string_view bytes, uint64_t origin) {
  std::vector<Entries> fatbins;
  for (size_t at = 0; (at = bytes.find_first_not_of('\0', at)) != std::string_view::npos;) {
    Fatbin fatbin = read_fatbin(bytes.substr(at), origin + at).value();
    fatbins.push_back(std::move(fatbin.entries));
    at += fatbin.size;
  }
  return fatbins;
}

// Code that loads fatbins through the driver API keeps them among its other data, as cuFFT does.
std::vector<Entries> search_for_fatbins(std::string_view bytes, uint64_t origin) {
  constexpr std::string_view kStart("\x50\xed\x55\xba\x01\x00\x10\x00", 8);  // Magic, version, header size.
  std::vector<Entries> fatbins;
  for (size_t at = 0;
       const void* found = memmem(bytes.data() + at, bytes.size() - at, kStart.data(), kStart.size());) {
    at = static_cast<const char*>(found) - bytes.data();
    Result<Fatbin> fatbin = read_fatbin(bytes.substr(at), origin + at);
    at += fatbin ? fatbin->size : kStart.size();
    if (fatbin && !fatbin->entries.empty()) fatbins.push_back(std::move(fatbin->entries));
  }
  return fatbins;
}

std::vector<CodeImage> images_in_host_code(std::string_view file) {
  std::vector<CodeImage> images;
  CodeImage linked;
  for (const HostObject& object : read_host_objects(file).value()) {
    for (const auto& [name, bytes] : object.sections) {
      const bool dedicated = name == kLinkedSection || name == kRelocatableSection;
      for (Entries& entries :
           (dedicated ? read_fatbins : search_for_fatbins)(bytes, bytes.data() - file.data())) {
        if (object.linked && name == kRelocatableSection) {
          linked.objects.push_back(std::move(entries));
        } else {
          images.push_back({std::move(entries)});
        }
      }
    }
  }
  if (!linked.objects.empty()) images.insert(images.begin(), std::move(linked));
  return images;
}

bool is_binary(std::string_view start) { return is_fatbin(start) || is_elf(start) || is_archive(start); }

// Libraries run to hundreds of megabytes, so map what can be mapped.
CodeFile read_contents(const std::string& path) {
  const Fd fd = open_file(path, O_RDONLY).value();
  struct stat status{};
  const size_t size = fstat(fd.get(), &status) == 0 && S_ISREG(status.st_mode) ? status.st_size : 0;
  std::array<char, 64> start{};
  if (size != 0 && pread(fd.get(), start.data(), start.size(), 0) > 0 &&
      is_binary({start.data(), start.size()})) {
    if (size > kBinaryLimit.bytes) fail(too_large(path, kBinaryLimit));
    if (void* mapped = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, fd.get(), 0); mapped != MAP_FAILED)
      return {{mapped, [size](void* at) { munmap(at, size); }}, {static_cast<const char*>(mapped), size}};
    if (errno == ENOMEM) fail(os_error("can't map {}", path));
  }
  Result<std::string> bytes = read_within(fd.get(), path, kTextLimit);
  const auto owner = std::make_shared<std::string>(std::move(bytes).value());
  if (is_binary(*owner)) return {owner, *owner};
  // Text moves into its image, so that there is only one copy.
  Result<CodeImage> image = attempt([&] { return image_of_text(plain_text(std::move(*owner)).value()); });
  if (!image) fail(image.error().within(path));
  return {.images = {std::move(image).value()}};
}

}  // namespace

Result<std::vector<CodeImage>> find_images(std::string_view file) {
  return attempt([&] {
    std::vector<CodeImage> images;
    if (is_fatbin(file)) {
      for (Entries& entries : read_fatbins(file, 0)) images.push_back({std::move(entries)});
    } else if (cubin_sm(file)) {
      images.push_back(capture_image(file).value());
      images[0].entries[0].payload = file;
    } else if (is_elf(file) || is_archive(file)) {
      images = images_in_host_code(file);
    } else {
      images.push_back(image_of_text(plain_text(std::string(file)).value()));
    }
    return images;
  });
}

Result<CodeFile> open_code_file(const std::string& path) {
  return attempt([&] {
    CodeFile file = read_contents(path);
    if (file.bytes.empty()) return file;
    Result<std::vector<CodeImage>> images = find_images(file.bytes);
    if (!images) fail(images.error().within(path));
    file.images = std::move(images).value();
    return file;
  });
}

std::vector<const Entry*> ptx_entries(const std::vector<CodeImage>& images) {
  std::vector<const Entry*> found;
  const auto collect = [&](const Entries& entries) {
    for (const Entry& entry : entries) {
      if (entry.kind == Entry::Kind::ptx) found.push_back(&entry);
    }
  };
  for (const CodeImage& image : images) {
    collect(image.entries);
    for (const Entries& object : image.objects) collect(object);
  }
  return found;
}

}  // namespace hkc::ptx
