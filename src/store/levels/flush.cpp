#include "src/store/levels/flush.h"

#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <set>
#include <thread>

#include "src/store/levels/collective.h"

namespace hkc::store {
namespace {

using Clock = std::chrono::steady_clock;

// Large writes suit a parallel file system, and small ones keep a low rate smooth.
uint64_t block_for(uint64_t rate) {
  constexpr uint64_t kLargest = 8 * kBlockBytes;
  return rate == 0 ? kLargest : image::round_up_to_page(std::clamp<uint64_t>(rate / 10, 1, kLargest));
}

std::set<Checkpoint> worth_flushing(const Survey& survey) {
  std::map<std::string, Checkpoint> with_partners;
  for (const auto& [checkpoint, ranks] : survey.checkpoints()) {
    for (const auto& [rank, images] : ranks) {
      if (survey.reachable(*images[0], Level::partner, 0)) with_partners[checkpoint.run] = checkpoint;
    }
  }
  std::set<Checkpoint> chosen;
  for (const auto& [run, checkpoint] : with_partners) chosen.insert(checkpoint);
  for (const Note& note : survey.notes()) {
    if (survey.checkpoints().contains(note.checkpoint)) chosen.insert(note.checkpoint);
  }
  return chosen;
}

}  // namespace

Flush::Flush(const Folders& folders, const Survey& survey, const KnownImage& image) : folders_(folders) {
  const Chain chain = survey.chain(image);
  if (!chain.lost_base.empty()) fail(error("{} has lost its base {}", image.info.name, chain.lost_base));
  for (auto each = chain.images.rbegin(); each != chain.images.rend(); ++each) {
    const ImageInfo& info = (*each)->info;
    if (survey.reachable(**each, Level::shared, 0)) continue;
    const bool is_partners = !(*each)->copies.empty() && (*each)->copies[0].level == Level::partner;
    items_.push_back(
        {info,
         Source::image(folders.path({0, is_partners ? Level::partner : Level::local, info.name}), info.id)});
  }
}

bool Flush::run(uint64_t rate, const Pacer& pacer) {
  Clock::time_point due = Clock::now();
  for (const Item& item : items_) {
    Sink sink(folders_.make(Level::shared), item.info.name, item.source.size());
    Stream stream(item.source, 0, item.source.size(), block_for(rate));
    for (uint64_t done = 0; done < item.source.size();) {
      const std::span<const char> block = stream.next();
      sink.write(done, block.data(), block.size());
      done += block.size();
      // Time lost to a slow file system is not made up in a burst.
      if (rate != 0)
        due = std::max(due + std::chrono::nanoseconds(block.size() * 1'000'000'000 / rate), Clock::now());
      const Pace pace = pacer(due);
      if (pace == Pace::stop) return false;
      if (pace == Pace::full) rate = 0, due = {};
    }
    if (sink.publish(false)) continue;
    const std::string path = folders_.shared + "/" + item.info.name;
    if (const Result<ImageInfo> there = describe_image(path); !there || there->id != item.info.id)
      fail(error("{} exists, and is damaged or another image", path).advise("move it away"));
  }
  return true;
}

std::vector<std::string> flush_node(const Folders& folders, uint64_t rate) {
  const auto wait = [](Clock::time_point time) {
    return std::this_thread::sleep_until(time), Flush::Pace::limited;
  };
  std::vector<std::string> flushed;
  // Partner copies come second, when their own nodes have mostly done the work.
  for (const Level level : {Level::local, Level::partner}) {
    SingleProcess alone;
    const Survey survey(alone, folders, "");
    if (survey.unlisted()) fail(*survey.unlisted());
    for (const Checkpoint& checkpoint : worth_flushing(survey)) {
      for (const auto& [rank, images] : survey.checkpoints().at(checkpoint)) {
        const KnownImage& image = *images[0];
        if (!survey.reachable(image, level, 0) || survey.reachable(image, Level::shared, 0)) continue;
        Flush(folders, survey, image).run(rate, wait);
        flushed.push_back(folders.shared + "/" + image.info.name);
      }
    }
  }
  return flushed;
}

void lower_priority() {
  // Not the lowest priority, at which ranks that spin on every core would starve the copy.
  constexpr int kNicer = 10;
  constexpr int kIoProcess = 1;
  constexpr int kLastOfBestEffort = 2 << 13 | 7;
  setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + kNicer);
  syscall(SYS_ioprio_set, kIoProcess, 0, kLastOfBestEffort);
}

}  // namespace hkc::store
