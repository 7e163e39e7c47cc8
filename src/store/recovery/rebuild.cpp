#include "src/store/recovery/rebuild.h"

#include <set>

#include "src/image/reader.h"
#include "src/store/levels/collective.h"
#include "src/store/levels/streams.h"
#include "src/store/levels/transfer.h"

namespace hkc::store {
namespace {

// How one image gets into its rank's node-local folder.
struct Fetch {
  const KnownImage* image = nullptr;
  Level from = Level::local;
  std::vector<Task> tasks;
};

// How a rank comes by its image and the bases.
struct Route {
  Chain chain;
  Level folder = Level::local;  // Where they will be.
  std::vector<Fetch> fetches;
};

class Planner {
 public:
  explicit Planner(const Survey& survey) : survey_(survey) {}

  std::optional<Route> route(const KnownImage& newest, uint32_t rank, bool can_store) const {
    Route route{survey_.chain(newest)};
    if (!route.chain.lost_base.empty()) return std::nullopt;
    bool possible = true;
    bool needs_shared = false;
    bool all_shared = true;
    for (const KnownImage* image : route.chain.images) {
      all_shared &= survey_.reachable(*image, Level::shared, rank) != nullptr;
      if (survey_.reachable(*image, Level::local, rank)) continue;
      std::optional<Fetch> next = can_store ? fetch(*image, rank) : std::nullopt;
      possible &= next.has_value();
      needs_shared |= next && next->from == Level::shared;
      if (next) route.fetches.push_back(std::move(*next));
    }
    if (all_shared && (!possible || needs_shared)) return Route{route.chain, Level::shared};
    return possible ? std::optional(route) : std::nullopt;
  }

  std::optional<Fetch> fetch(const KnownImage& image, uint32_t rank) const {
    const Place to{rank, Level::local, image.info.name};
    const Place* copy = best_copy(image, rank, true);
    if (!copy || copy->level == Level::shared) {
      // Other members' images in the shared folder are of use only if this one is not there itself.
      for (const bool from_shared : {false, !copy}) {
        for (const Hash& id : image.groups) {
          std::vector<Task> tasks = decoding(survey_.groups().at(id), image, to, from_shared);
          if (!tasks.empty()) return Fetch{&image, Level::parity, std::move(tasks)};
        }
      }
    }
    if (!copy) return std::nullopt;
    return Fetch{&image, copy->level, {copy_task(image.info, read_by(*copy, rank), to)}};
  }

  // Members whose image or parity file is gone.
  Ranks losses(const KnownGroup& known) const {
    Ranks lost;
    for (uint32_t member = 0; member < known.group.size(); ++member) {
      const ImageInfo& info = known.group.members[member];
      if (!known.files[member] || (info.size != 0 && survey_.find(info.name, info.id)->copies.empty()))
        lost.push_back(info.rank);
    }
    std::ranges::sort(lost);
    return lost;
  }

 private:
  const Place* best_copy(const KnownImage& image, uint32_t rank, bool from_shared) const {
    for (const Level level : {Level::local, Level::partner}) {
      if (const Place* near = survey_.reachable(image, level, rank)) return near;
    }
    return image.copies.empty() || (image.copies[0].level == Level::shared && !from_shared)
               ? nullptr
               : &image.copies[0];
  }

  // A rank reads for itself what it can reach.
  Place read_by(Place place, uint32_t rank) const {
    if (place.level == Level::shared || survey_.stores().of(place.rank) == survey_.stores().of(rank))
      place.rank = rank;
    return place;
  }

  std::optional<Piece> symbol_at(const KnownGroup& known, uint32_t stripe, uint32_t symbol, uint32_t reader,
                                 bool from_shared) const {
    const Group& group = known.group;
    const uint32_t member = group.member_of(stripe, symbol);
    const uint64_t bytes = group.piece_bytes();
    if (symbol >= group.data()) {
      const std::optional<KnownGroup::File>& file = known.files[member];
      const uint32_t slot = symbol - group.data();
      if (!file) return std::nullopt;
      return Piece{read_by(file->place, reader), slot * bytes, bytes, file->hashes[slot]};
    }
    if (group.bytes_in(member, symbol) == 0) return Piece{{reader}};
    const ImageInfo& info = group.members[member];
    const Place* copy = best_copy(*survey_.find(info.name, info.id), reader, from_shared);
    if (!copy) return std::nullopt;
    return Piece{read_by(*copy, reader), symbol * bytes, group.bytes_in(member, symbol), info.id};
  }

  // A task for each piece of the image, or none if some stripe has too few symbols left.
  std::vector<Task> decoding(const KnownGroup& known, const KnownImage& image, const Place& to,
                             bool from_shared) const {
    const Group& group = known.group;
    const uint32_t member =
        std::ranges::find(group.members, image.info.id, &ImageInfo::id) - group.members.begin();
    std::vector<Task> tasks;
    for (uint32_t piece = 0; piece < group.data() && group.bytes_in(member, piece) > 0; ++piece) {
      Task task{to.rank,
                {},
                {{to, piece * group.piece_bytes(), group.bytes_in(member, piece)}},
                Code{group.data(), group.parities, {}, {piece}}};
      for (uint32_t symbol = 0; symbol < group.size() && task.inputs.size() < group.data(); ++symbol) {
        const std::optional<Piece> input =
            symbol_at(known, group.stripe_of(member, piece), symbol, to.rank, from_shared);
        if (!input || symbol == piece) continue;
        task.inputs.push_back(*input);
        task.code->known.push_back(symbol);
      }
      if (task.inputs.size() < group.data()) return {};
      tasks.push_back(std::move(task));
    }
    return tasks;
  }

  const Survey& survey_;
};

// Plans, fetches and verifies, and plans again without whatever turned out to be damaged. Each round strikes
// a file or stores one, so it ends.
class Rebuilder {
 public:
  Rebuilder(Peers& peers, const Folders& folders, Survey& survey, const Checkpoint& checkpoint,
            const RebuildOptions& options)
      : peers_(peers),
        folders_(folders),
        survey_(survey),
        checkpoint_(checkpoint),
        options_(options),
        planner_(survey) {}

  Rebuilt run() {
    while (true) {
      const Ranks lost = plan();
      if (!lost.empty()) return {"", explain(lost), lost};
      if (fetch_next() || (options_.verify && !verify())) continue;
      const Route& mine = routes_[peers_.rank()];
      return {folders_.path({0, mine.folder, mine.chain.images[0]->info.name}), report()};
    }
  }

 private:
  std::vector<const KnownImage*> images_of(uint32_t rank) const {
    const auto set = survey_.checkpoints().find(checkpoint_);
    if (set == survey_.checkpoints().end() || !set->second.contains(rank)) return {};
    return set->second.at(rank);
  }

  std::optional<Route> best_route(uint32_t rank, bool can_store) const {
    for (const KnownImage* image : images_of(rank)) {
      if (std::optional<Route> route = planner_.route(*image, rank, can_store)) return route;
    }
    return std::nullopt;
  }

  // Returns the ranks that have no route.
  Ranks plan() {
    routes_.clear();
    Ranks lost;
    std::vector<std::string> obstacles;
    for (uint32_t rank = 0; rank < peers_.size(); ++rank) {
      const auto unstored = cannot_store_.find(rank);
      std::optional<Route> route = best_route(rank, unstored == cannot_store_.end());
      if (route) {
        routes_.push_back(std::move(*route));
      } else if (unstored != cannot_store_.end() && best_route(rank, true)) {
        obstacles.push_back(
            fmt::format("rank {} on {}: {}", rank, survey_.nodes().name(rank), unstored->second));
      } else {
        lost.push_back(rank);
      }
    }
    if (lost.empty() && !obstacles.empty())
      fail(error("checkpoint {} is not lost, but can't be rebuilt here: {}", checkpoint_.sequence,
                 list_some(obstacles)));
    return lost;
  }

  // One image for each rank that needs any, which bounds the files that are open.
  bool fetch_next() {
    std::vector<Task> tasks;
    for (const Route& route : routes_) {
      if (!route.fetches.empty()) std::ranges::copy(route.fetches.back().tasks, back_inserter(tasks));
    }
    if (tasks.empty()) return false;
    const Transferred result = transfer(peers_, folders_, tasks, {.any_owner = options_.any_owner});
    for (const FileError& fault : result.faults) {
      if (fault.writing) {
        cannot_store_[fault.place.rank] = fault.why;
      } else {
        survey_.mark_damaged(fault);
      }
    }
    for (const Place& place : result.written) {
      const Fetch& fetch = routes_[place.rank].fetches.back();
      survey_.add_copy(fetch.image->info, place);
      stored_.insert(place);
      dearest_[place.rank] = std::max(dearest_[place.rank], fetch.from);
    }
    return true;
  }

  bool verify() {
    const Route& mine = routes_[peers_.rank()];
    std::vector<FileError> own;
    for (const KnownImage* image : mine.chain.images) {
      const Place place{peers_.rank(), mine.folder, image->info.name};
      if (verified_.contains(place)) continue;
      const Status checked = attempt([&] {
        verify_image(folders_.path(place), image->info.id);
        if (image == mine.chain.images[0])
          image::Reader::open(folders_.path(place), {.any_owner = true}).value();
        verified_.insert(place);
      });
      if (!checked) own.push_back({place, checked.error().message()});
    }
    const std::vector<FileError> faults = gather_lists(peers_, own);
    for (const FileError& fault : faults) {
      survey_.mark_damaged(fault);
      if (stored_.contains(fault.place)) cannot_store_[fault.place.rank] = fault.why;
    }
    return faults.empty();
  }

  std::vector<std::string> report() const {
    constexpr std::array kWays{"fetched from other nodes", "from partner copies", "rebuilt from parity",
                               "from the shared folder", "from node-local storage"};
    constexpr size_t kShared = static_cast<size_t>(Level::shared);
    std::array<Ranks, kWays.size()> by_way;
    for (uint32_t rank = 0; rank < routes_.size(); ++rank) {
      const auto fetched = dearest_.find(rank);
      const size_t local_way =
          fetched == dearest_.end() ? kWays.size() - 1 : static_cast<size_t>(fetched->second);
      by_way[routes_[rank].folder == Level::shared ? kShared : local_way].push_back(rank);
    }
    std::vector<std::string> parts;
    if (by_way[kShared].size() == routes_.size() && folders_.local.empty()) return parts;
    for (size_t way = 0; way < kWays.size(); ++way) {
      if (!by_way[way].empty())
        parts.push_back(checkpoint_.is_set() ? describe_ranks(by_way[way]) + " " + kWays[way] : kWays[way]);
    }
    return parts;
  }

  std::vector<std::string> explain(const Ranks& lost) const {
    std::map<std::string, Ranks> by_file;  // "" for the image itself.
    std::set<Hash> groups;
    for (const uint32_t rank : lost) {
      const std::vector<const KnownImage*> images = images_of(rank);
      const Chain chain = images.empty() ? Chain{} : survey_.chain(*images[0]);
      const auto gone = std::ranges::find_if(
          chain.images, [&](const KnownImage* image) { return !planner_.fetch(*image, rank); });
      if (gone != chain.images.end()) groups.insert((*gone)->groups.begin(), (*gone)->groups.end());
      const std::string base = gone == chain.images.end()     ? chain.lost_base
                               : gone == chain.images.begin() ? ""
                                                              : (*gone)->info.name;
      by_file[checkpoint_name(base)].push_back(rank);
    }
    std::vector<std::string> parts;
    for (const auto& [base, ranks] : by_file) {
      const std::string whose = checkpoint_.is_set() ? " of " + describe_ranks(ranks) : "";
      parts.push_back(fmt::format("no level has an intact copy of the {}{}",
                                  base.empty() ? "image" : "base " + base, whose));
    }
    std::vector<std::string> weak;
    for (const Hash& id : groups) {
      const KnownGroup& known = survey_.groups().at(id);
      weak.push_back(fmt::format("a parity group of {} has lost {}, and can rebuild {}", known.group.size(),
                                 describe_ranks(planner_.losses(known)), known.group.parities));
    }
    std::ranges::sort(weak);
    if (!weak.empty()) parts.push_back(list_some(weak));
    return parts;
  }

  Peers& peers_;
  const Folders& folders_;
  Survey& survey_;
  const Checkpoint& checkpoint_;
  const RebuildOptions& options_;
  const Planner planner_;
  std::vector<Route> routes_;  // By rank.
  std::map<uint32_t, std::string> cannot_store_;
  std::map<uint32_t, Level> dearest_;
  std::set<Place> stored_;
  std::set<Place> verified_;  // Of this rank alone.
};

}  // namespace

Rebuilt rebuild(Peers& peers, const Folders& folders, Survey& survey, const Checkpoint& checkpoint,
                const RebuildOptions& options) {
  return Rebuilder(peers, folders, survey, checkpoint, options).run();
}

}  // namespace hkc::store
