#include "src/placement/choice.h"

#include <algorithm>
#include <cerrno>
#include <map>
#include <optional>

namespace hkc::placement {
namespace {

bool is_same_type(const image::Gpu& old, const Candidate& gpu) {
  return gpu.name == old.name && gpu.sm == old.sm;
}

class Chooser {
 public:
  Chooser(const std::vector<image::Gpu>& saved, const std::vector<Candidate>& candidates, const Rules& rules,
          const Look& look)
      : saved_(saved), candidates_(candidates), rules_(rules), look_(look), places_(saved.size()) {}

  std::vector<Candidate> choose() {
    if (candidates_.size() < saved_.size()) {
      fail(error("the job saw {} GPUs, and would now see {}", saved_.size(), candidates_.size())
               .advise("give it as many"));
    }
    if (rules_.moving == Moving::to_idle) place_those_in_use();
    fill_where([](const image::Gpu& old, const Candidate& gpu) { return gpu.uuid == old.uuid; });
    fill_where(is_same_type);
    fill_where([](const image::Gpu&, const Candidate&) { return true; });
    for (size_t i = 0; i < saved_.size(); ++i) check_type(saved_[i], *places_[i]);
    std::vector<Candidate> chosen;
    for (size_t i = 0; i < saved_.size(); ++i) {
      check_room(saved_[i], *places_[i]);
      chosen.push_back(*places_[i]);
    }
    return chosen;
  }

 private:
  using Suits = std::function<bool(const image::Gpu&, const Candidate&)>;

  // Several GPUs may be linked in ways that others are not, so such a job moves only if it has to.
  void place_those_in_use() {
    const bool uses_one = std::ranges::count_if(saved_, &image::Gpu::used_bytes) == 1;
    const Suits fits = [&](const image::Gpu& old, const Candidate& gpu) {
      return old.used_bytes != 0 && is_same_type(old, gpu) && has_room(old, gpu);
    };
    const Suits fits_idle = [&](const image::Gpu& old, const Candidate& gpu) {
      return fits(old, gpu) && is_idle(gpu);
    };
    const auto own_that = [](const Suits& suits) {
      return [&suits](const image::Gpu& old, const Candidate& gpu) {
        return gpu.uuid == old.uuid && suits(old, gpu);
      };
    };
    fill_where(own_that(uses_one ? fits_idle : fits));
    fill_where(fits_idle);
    fill_where(own_that(fits));
    fill_where(fits);
  }

  // The neediest choose first.
  void fill_where(const Suits& suits) {
    std::multimap<uint64_t, size_t, std::greater<>> by_need;
    for (size_t i = 0; i < saved_.size(); ++i)
      by_need.emplace(rules_.moving == Moving::to_idle ? saved_[i].used_bytes : 0, i);
    for (const auto& [need, i] : by_need) {
      for (const Candidate& gpu : candidates_) {
        if (places_[i] == nullptr && std::ranges::count(places_, &gpu) == 0 && suits(saved_[i], gpu))
          places_[i] = &gpu;
      }
    }
  }

  const Result<Memory>& memory_of(const Candidate& gpu) {
    const auto known = memory_.find(&gpu);
    return known != memory_.end() ? known->second : memory_.emplace(&gpu, look_(gpu)).first->second;
  }

  bool is_idle(const Candidate& gpu) { return memory_of(gpu)->is_idle(); }

  uint64_t need_on(const image::Gpu& old, const Candidate& gpu) {
    return old.used_bytes + (is_idle(gpu) ? 0 : rules_.margin);
  }

  bool has_room(const image::Gpu& old, const Candidate& gpu) {
    return memory_of(gpu) && memory_of(gpu)->free >= need_on(old, gpu);
  }

  static void check_type(const image::Gpu& old, const Candidate& gpu) {
    if (is_same_type(old, gpu)) return;
    fail(error("the job needs a GPU of type {} (sm_{}), and GPU {} is of type {} (sm_{})", old.name, old.sm,
               gpu.number, gpu.name, gpu.sm)
             .advise("give it the same type"));
  }

  void check_room(const image::Gpu& old, const Candidate& gpu) {
    if (old.used_bytes == 0 || has_room(old, gpu)) return;
    const Memory memory = memory_of(gpu).value();
    fail({fmt::format("the job needs {} of free memory on GPU {}, which has {}",
                      format_bytes(need_on(old, gpu)), gpu.number, format_bytes(memory.free)),
          "free some, or give it another GPU, and try again", memory.total >= old.used_bytes ? ENOMEM : 0});
  }

  const std::vector<image::Gpu>& saved_;
  const std::vector<Candidate>& candidates_;
  const Rules& rules_;
  const Look& look_;
  std::vector<const Candidate*> places_;
  std::map<const Candidate*, Result<Memory>> memory_;
};

}  // namespace

Result<std::vector<Candidate>> choose(const std::vector<image::Gpu>& saved,
                                      const std::vector<Candidate>& candidates, const Rules& rules,
                                      const Look& look) {
  return attempt([&] { return Chooser(saved, candidates, rules, look).choose(); });
}

}  // namespace hkc::placement
