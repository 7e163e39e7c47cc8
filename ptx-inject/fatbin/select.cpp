#include "ptx-inject/fatbin/select.h"

#include <algorithm>

#include "ptx-inject/fatbin/cubin.h"
#include "ptx-inject/fatbin/embedded_ptx.h"

namespace hkc::ptx {
namespace {

const Entry* newest(const std::vector<Entry>& entries, Entry::Kind kind, unsigned sm) {
  const Entry* best = nullptr;
  for (const Entry& entry : entries) {
    const bool fits =
        kind == Entry::Kind::ptx ? entry.target.ptx_runs_on(sm) : entry.target.cubin_runs_on(sm);
    if (entry.kind == kind && fits && (best == nullptr || entry.target > best->target)) best = &entry;
  }
  return best;
}

std::string add_ptx(Target target) {
  return fmt::format("add -gencode arch=compute_{0},code=compute_{0} to nvcc's flags", target.suffix());
}

Target source_of(const Entry& cubin) {
  const unsigned sm = cubin.payload.empty() ? cubin.source_sm : cubin_source_sm(unpack(cubin).value());
  return {sm != 0 ? sm : cubin.target.sm, cubin.target.reach};
}

bool carries_ptx(const Entry* entry) {
  return entry != nullptr && entry->kind == Entry::Kind::cubin && entry->packing == Entry::Packing::plain &&
         has_embedded_ptx(entry->payload);
}

std::string advice_for(const Entry& cubin) {
  if (!cubin.is_bare) return add_ptx(source_of(cubin));
  return "let the program compile it while it runs under hkc, or build it with -lineinfo, which leaves the "
         "PTX "
         "in the cubin";
}

Entry ptx_inside(const Entry& cubin) {
  Result<std::string> text = embedded_ptx(cubin.payload);
  if (!text)
    fail(text.error().advise(cubin.is_bare ? "let the program compile it while it runs under hkc"
                                           : advice_for(cubin)));
  Entry entry = image_of_text(std::move(text).value()).entries.at(0);
  if (entry.target.sm != source_of(cubin).sm)
    fail(error("the PTX inside its cubin is for another target").advise(advice_for(cubin)));
  const std::optional<std::string> options = recorded_options(cubin.payload);
  entry.options = options.value_or("");
  entry.options_known = options.has_value();
  return entry;
}

Entry ptx_behind(const Entry& cubin, const std::vector<Entry>& entries) {
  const Target source = source_of(cubin);
  const auto found = std::ranges::find_if(
      entries, [&](const Entry& entry) { return entry.kind == Entry::Kind::ptx && entry.target == source; });
  if (found != entries.end()) return *found;
  if (carries_ptx(&cubin)) return ptx_inside(cubin);
  fail(error("its {} code comes without its PTX", cubin.target.name()).advise(advice_for(cubin)));
}

Source source_in(const Entry& ptx, Choice choice) {
  const auto unknown = choice == Choice::newest_ptx ? UnknownOptions::skip : UnknownOptions::refuse;
  Source source{.target = ptx.target, .options = parse_options(ptx.options, unknown).value()};
  source.options.known = ptx.options_known;
  const bool is_at_hand = ptx.packing == Entry::Packing::plain && ptx.storage;
  source.storage = is_at_hand ? ptx.storage : std::make_shared<const std::string>(unpack(ptx).value());
  source.text = source.storage->c_str();
  return source;
}

Source select_one(const std::vector<Entry>& entries, unsigned sm, Choice choice) {
  const Entry* entry =
      choice == Choice::as_driver ? driver_pick(entries, sm) : newest(entries, Entry::Kind::ptx, sm);
  if (entry == nullptr && choice == Choice::newest_ptx) {
    const Entry* cubin = driver_pick(entries, sm);
    if (cubin != nullptr && (cubin->is_bare || carries_ptx(cubin))) entry = cubin;
  }
  if (entry == nullptr) fail(error("it has no PTX that sm_{} can run", sm).advise(add_ptx({sm})));
  return source_in(entry->kind == Entry::Kind::cubin ? ptx_behind(*entry, entries) : *entry, choice);
}

void refuse_lto(const std::vector<Entry>& entries) {
  if (std::ranges::find(entries, Entry::Kind::lto, &Entry::kind) != entries.end()) {
    fail(error("it was built for link-time optimisation, whose code does not come from its PTX")
             .advise("build without -dlto"));
  }
}

}  // namespace

const Entry* driver_pick(const std::vector<Entry>& entries, unsigned sm) {
  const Entry* cubin = newest(entries, Entry::Kind::cubin, sm);
  return cubin != nullptr ? cubin : newest(entries, Entry::Kind::ptx, sm);
}

Result<std::vector<Source>> select_ptx(const CodeImage& image, unsigned sm, Choice choice) {
  return attempt([&] {
    std::vector<Source> sources;
    if (image.objects.empty()) sources.push_back(select_one(image.entries, sm, choice));
    // The linker chose among each object's entries as the driver would on the SM that it linked for.
    const Entry* linked =
        choice == Choice::as_driver ? newest(image.entries, Entry::Kind::cubin, sm) : nullptr;
    for (const std::vector<Entry>& object : image.objects) {
      if (choice != Choice::newest_ptx) refuse_lto(object);
      sources.push_back(select_one(object, linked != nullptr ? linked->target.sm : sm, choice));
    }
    return sources;
  });
}

}  // namespace hkc::ptx
