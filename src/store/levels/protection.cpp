#include "src/store/levels/protection.h"

#include <set>

#include "src/store/levels/transfer.h"

namespace hkc::store {
namespace {

bool has_copy_at(const KnownImage& image, Level level) {
  return std::ranges::find(image.copies, level, &Place::level) != image.copies.end();
}

bool is_on_a_node(const KnownImage& image) {
  return !image.copies.empty() && image.copies[0].level != Level::shared;
}

bool is_on_two_nodes(const Survey& survey, const KnownImage& image) {
  return std::ranges::any_of(image.copies, [&](const Place& copy) {
    return copy.level != Level::shared &&
           survey.nodes().of(copy.rank) != survey.nodes().of(image.copies[0].rank);
  });
}

bool is_full_strength(const Survey& survey, const KnownGroup& known) {
  return std::ranges::all_of(known.files, [](const auto& file) { return file.has_value(); }) &&
         std::ranges::all_of(known.group.members, [&](const ImageInfo& member) {
           return member.size == 0 || is_on_a_node(*survey.find(member.name, member.id));
         });
}

bool is_in_a_group(const Survey& survey, const KnownImage& image) {
  return std::ranges::any_of(
      image.groups, [&](const Hash& id) { return is_full_strength(survey, survey.groups().at(id)); });
}

bool is_at(const Survey& survey, const KnownImage& image, Level level) {
  switch (level) {
    case Level::local: return is_on_a_node(image);
    case Level::partner: return has_copy_at(image, level) && is_on_two_nodes(survey, image);
    case Level::shared: return has_copy_at(image, level);
    case Level::parity: break;
  }
  // A rank that no group can take has a partner copy; but that alone does not make a parity checkpoint.
  return is_in_a_group(survey, image) ||
         (image.groups.empty() && is_on_two_nodes(survey, image) &&
          std::ranges::any_of(survey.checkpoints().at(image.info.checkpoint),
                              [](const auto& rank) { return !rank.second[0]->groups.empty(); }));
}

// The images that a restart from `checkpoint` needs and that their ranks hold, by checkpoint and rank.
using Needed = std::map<Checkpoint, std::map<uint32_t, const KnownImage*>>;

Needed needed_images(const Survey& survey, const Checkpoint& checkpoint) {
  Needed needed;
  for (const auto& [rank, images] : survey.checkpoints().at(checkpoint)) {
    for (const KnownImage* image : survey.chain(*images[0]).images) {
      if (survey.reachable(*image, Level::local, rank)) needed[image->info.checkpoint][rank] = image;
    }
  }
  return needed;
}

void add_partner_task(const Survey& survey, const KnownImage& image, std::vector<Task>& tasks) {
  if (is_at(survey, image, Level::partner)) return;
  const ImageInfo& info = image.info;
  tasks.push_back(copy_task(info, {info.rank, Level::local, info.name},
                            {partner_of(survey.nodes(), info.rank), Level::partner, info.name}));
}

// One worker computes all parities of a stripe, so each piece crosses the network once.
void add_stripe_tasks(const Group& group, std::vector<Task>& tasks) {
  const uint64_t bytes = group.piece_bytes();
  for (uint32_t stripe = 0; stripe < group.size(); ++stripe) {
    Task task{.worker = group.members[stripe].rank, .code = Code{group.data(), group.parities}};
    for (uint32_t symbol = 0; symbol < group.size(); ++symbol) {
      const uint32_t member = group.member_of(stripe, symbol);
      const ImageInfo& image = group.members[member];
      if (symbol < group.data()) {
        task.code->known.push_back(symbol);
        task.inputs.push_back({{image.rank, Level::local, image.name},
                               symbol * bytes,
                               group.bytes_in(member, symbol),
                               image.id});
      } else {
        task.code->wanted.push_back(symbol);
        task.outputs.push_back(
            {{image.rank, Level::parity, group.file_name(member)}, (symbol - group.data()) * bytes, bytes});
      }
    }
    tasks.push_back(std::move(task));
  }
}

Group form_group(const Ranks& ranks, unsigned parities, const std::map<uint32_t, const KnownImage*>& images) {
  const ImageInfo& any = images.begin()->second->info;
  Group group{any.checkpoint, {}, std::min<uint32_t>(parities, ranks.size() - 1)};
  ImageName name = ImageName::parse(any.name).value();
  for (const uint32_t rank : ranks) {
    name.rank = rank;
    const auto found = images.find(rank);
    group.members.push_back(found == images.end() ? ImageInfo{any.checkpoint, rank, name.text()}
                                                  : found->second->info);
  }
  return group;
}

}  // namespace

bool is_whole_at(const Survey& survey, const Checkpoint& checkpoint, Level level) {
  const auto found = survey.checkpoints().find(checkpoint);
  if (found == survey.checkpoints().end() || found->second.size() != checkpoint.images()) return false;
  const auto is_whole = [&](const KnownImage* newest) {
    const Chain chain = survey.chain(*newest);
    return chain.lost_base.empty() && std::ranges::all_of(chain.images, [&](const KnownImage* image) {
             return is_at(survey, *image, level);
           });
  };
  return std::ranges::all_of(found->second,
                             [&](const auto& rank) { return std::ranges::any_of(rank.second, is_whole); });
}

const Checkpoint* newest_at(const Survey& survey, const std::string& run, Level level) {
  for (auto each = survey.checkpoints().rbegin(); each != survey.checkpoints().rend(); ++each) {
    if (each->first.run == run && is_whole_at(survey, each->first, level)) return &each->first;
  }
  return nullptr;
}

// Bases first, one checkpoint at a time, which bounds the files that are open.
std::vector<FileError> copy_to_partners(Peers& peers, const Folders& folders, const Survey& survey,
                                        const Checkpoint& checkpoint) {
  std::vector<FileError> faults;
  for (const auto& [step, images] : needed_images(survey, checkpoint)) {
    std::vector<Task> tasks;
    for (const auto& [rank, image] : images) add_partner_task(survey, *image, tasks);
    if (!tasks.empty()) std::ranges::move(transfer(peers, folders, tasks, {}).faults, back_inserter(faults));
  }
  return faults;
}

std::vector<FileError> encode_parity(Peers& peers, const Folders& folders, const Survey& survey,
                                     const Checkpoint& checkpoint, const std::vector<Ranks>& groups,
                                     unsigned parities) {
  std::vector<FileError> faults;
  for (auto& entry : needed_images(survey, checkpoint)) {
    auto& images = entry.second;
    const auto is_exposed = [&](uint32_t rank) {
      return images.contains(rank) && !is_in_a_group(survey, *images[rank]);
    };
    std::vector<Task> tasks;
    ParityRecord own;
    for (const Ranks& ranks : groups) {
      if (std::ranges::none_of(ranks, is_exposed)) continue;
      if (ranks.size() == 1) {
        add_partner_task(survey, *images[ranks[0]], tasks);
        continue;
      }
      // The new files replace the old, so they must also cover what only an older checkpoint needs.
      for (const uint32_t rank : ranks) {
        const auto& known = survey.checkpoints().at(entry.first);
        if (known.contains(rank) && survey.reachable(*known.at(rank)[0], Level::local, rank))
          images.emplace(rank, known.at(rank)[0]);
      }
      const Group group = form_group(ranks, parities, images);
      add_stripe_tasks(group, tasks);
      if (const auto me = std::ranges::find(ranks, peers.rank()); me != ranks.end())
        own = {group, static_cast<uint32_t>(me - ranks.begin())};
    }
    const auto trailer = [&](const Place&, const std::vector<Hash>& hashes) {
      return parity_trailer({own.group, own.member, hashes});
    };
    if (!tasks.empty())
      std::ranges::move(transfer(peers, folders, tasks, {.trailer = trailer}).faults, back_inserter(faults));
  }
  return faults;
}

}  // namespace hkc::store
