#include "src/store/levels/survey.h"

#include <sys/stat.h>
#include <unistd.h>

#include "src/base/directory.h"
#include "src/image/format.h"
#include "src/image/reader.h"
#include "src/store/levels/collective.h"

namespace hkc::store {
namespace {

struct RankFolders {
  std::string node;
  std::string local;
  // From rank 0 alone, which spares the shared file system a listing by every rank.
  std::vector<std::string> shared_names;
  std::vector<Note> notes;
  std::string unlisted;

  void fields(auto& io) { io(node, local, shared_names, notes, unlisted); }
};

struct Finding {
  Place place;
  std::optional<ImageInfo> image;
  std::optional<ParityRecord> parity;
  std::optional<FileError> fault;

  void fields(auto& io) { io(place, image, parity, fault); }
};

RankFolders own_folders(const Peers& peers, const Folders& folders, const std::string& prefix) {
  RankFolders mine{folders.node, folders.local};
  if (peers.rank() != 0) return mine;
  const Result<std::vector<std::string>> names = list_directory(folders.shared);
  if (names) {
    std::ranges::copy_if(*names, back_inserter(mine.shared_names),
                         [&](const std::string& name) { return name.starts_with(prefix); });
    mine.notes = read_notes(folders.shared, mine.shared_names);
  } else if (names.error().os_error != ENOENT) {
    mine.unlisted = names.error().what;
  }
  return mine;
}

// An image of a set counts only under the name that hkc gave it.
bool is_in_its_place(const ImageInfo& info) {
  const std::optional<ImageName> name = ImageName::parse(info.name);
  return !info.checkpoint.is_set() || (name && name->rank == info.rank && info.rank < info.checkpoint.ranks &&
                                       name->sequence == info.checkpoint.sequence);
}

void examine(const Place& place, const std::string& path, std::vector<Finding>& findings) {
  if (is_tail(place.name)) return findings.push_back({place});
  const Status examined = attempt([&] {
    if (place.level == Level::parity)
      return findings.push_back({place, {}, read_parity_trailer(path).value()});
    if (const ImageInfo info = describe_image(path).value(); is_in_its_place(info))
      findings.push_back({place, info});
  });
  struct stat status{};
  // A file that was deleted since the listing is not damaged.
  if (examined || (lstat(path.c_str(), &status) != 0 && errno == ENOENT)) return;
  const Error& why = examined.error();
  findings.push_back(
      {.place = place,
       .fault = FileError{.place = place,
                          .why = why.message(),
                          .os_error = why.os_error,
                          .another_users = why.os_error == EACCES && status.st_uid != geteuid()}});
}

// The ranks that can reach a folder divide its files among them by name, since their listings may differ.
std::vector<Finding> examine_own_share(const Peers& peers, const Folders& folders, const std::string& prefix,
                                       const std::vector<std::string>& shared_names,
                                       const RankClasses& stores) {
  std::vector<Finding> findings;
  const auto take_share = [&](Level level, const std::vector<std::string>& names, size_t turn, size_t turns) {
    const std::string_view extension = level == Level::parity ? kParityExtension : image::kExtension;
    for (const std::string& name : names) {
      const Place place{peers.rank(), level, name};
      if (name.starts_with(prefix) && (name.ends_with(extension) || is_tail(name)) &&
          hash_bytes(name).low % turns == turn)
        examine(place, folders.path(place), findings);
    }
  };
  take_share(Level::shared, shared_names, peers.rank(), peers.size());
  if (!folders.has_local()) return findings;
  const Ranks& here = stores.around(peers.rank());
  const size_t turn = std::ranges::find(here, peers.rank()) - here.begin();
  for (const Level level : {Level::local, Level::partner, Level::parity})
    take_share(level, names_in(folders.of(level)), turn, here.size());
  return findings;
}

}  // namespace

Result<ImageInfo> describe_image(const std::string& path) {
  const Result<image::Reader> reader = image::Reader::open(path, {.any_owner = true, .open_bases = false});
  if (!reader) return reader.error();
  const image::Manifest& manifest = reader->manifest();
  ImageInfo info{checkpoint_of(manifest, reader->sequence()), manifest.rank, name_of(path),
                 reader->totals().stored, reader->id()};
  // A link to a delta finds its bases where it leads.
  struct stat status{};
  const bool is_link = !manifest.in_set() && lstat(path.c_str(), &status) == 0 && S_ISLNK(status.st_mode);
  if (manifest.base && !is_link) {
    info.base_name = manifest.base->name;
    info.base_id = manifest.base->id;
  }
  return info;
}

Survey::Survey(Peers& peers, const Folders& folders, const std::string& prefix) {
  const std::vector<RankFolders> all = gather(peers, own_folders(peers, folders, prefix));
  std::vector<std::string> node_names;
  std::vector<std::string> store_names;
  for (const RankFolders& each : all) {
    node_names.push_back(each.node);
    store_names.push_back(each.node + ":" + each.local);
  }
  nodes_ = RankClasses(node_names);
  stores_ = RankClasses(store_names);
  notes_ = all[0].notes;
  if (!all[0].unlisted.empty()) unlisted_ = Error{all[0].unlisted};

  const std::vector<Finding> own = examine_own_share(peers, folders, prefix, all[0].shared_names, stores_);
  for (const Finding& found : gather_lists(peers, own)) {
    if (is_tail(found.place.name)) tails_.push_back(found.place);
    if (found.image) add_copy(*found.image, found.place);
    if (found.parity) add_parity(*found.parity, found.place);
    if (found.fault) damaged_.push_back(*found.fault);
  }
}

void Survey::add_parity(const ParityRecord& record, const Place& place) {
  const auto [entry, is_new] = groups_.emplace(hash_bytes(encode(record.group)), KnownGroup{record.group});
  entry->second.files.resize(record.group.size());
  entry->second.files[record.member] = {place, record.hashes};
  for (const ImageInfo& member : record.group.members) {
    if (is_new && member.size != 0) enter(member).groups.push_back(entry->first);
  }
}

KnownImage& Survey::enter(const ImageInfo& info) {
  const auto [entry, is_new] = images_.emplace(std::pair(info.name, info.id), KnownImage{info});
  if (is_new)
    checkpoints_[info.checkpoint][info.checkpoint.is_set() ? info.rank : 0].push_back(&entry->second);
  return entry->second;
}

void Survey::add_copy(const ImageInfo& info, const Place& place) {
  std::vector<Place>& copies = enter(info).copies;
  copies.insert(std::ranges::upper_bound(copies, place.level, {}, &Place::level), place);
}

const KnownImage* Survey::find(const std::string& name, const Hash& id) const {
  const auto found = images_.find({name, id});
  return found == images_.end() ? nullptr : &found->second;
}

Chain Survey::chain(const KnownImage& newest) const {
  Chain chain{{&newest}};
  while (!chain.images.back()->info.base_name.empty()) {
    const ImageInfo& last = chain.images.back()->info;
    const KnownImage* base = find(last.base_name, last.base_id);
    if (!base || chain.images.size() > image::kMaxBases) return {chain.images, last.base_name};
    chain.images.push_back(base);
  }
  return chain;
}

bool Survey::is_same_file(const Place& one, const Place& other) const {
  return one.level == other.level && one.name == other.name &&
         (one.level == Level::shared || stores_.of(one.rank) == stores_.of(other.rank));
}

const Place* Survey::reachable(const KnownImage& image, Level level, uint32_t rank) const {
  const Place wanted{rank, level, image.info.name};
  const auto found =
      std::ranges::find_if(image.copies, [&](const Place& copy) { return is_same_file(copy, wanted); });
  return found == image.copies.end() ? nullptr : &*found;
}

std::string Survey::describe(const Place& place) const {
  return place.level == Level::shared ? "the shared folder" : "node " + nodes_.name(place.rank);
}

void Survey::mark_damaged(const FileError& fault) {
  const auto is_it = [&](const Place& place) { return is_same_file(place, fault.place); };
  size_t struck = 0;
  for (auto image = images_.lower_bound({fault.place.name, Hash{}});
       image != images_.end() && image->first.first == fault.place.name; ++image)
    struck += std::erase_if(image->second.copies, is_it);
  for (auto& [id, group] : groups_) {
    for (std::optional<KnownGroup::File>& file : group.files) {
      if (file && is_it(file->place)) file.reset(), ++struck;
    }
  }
  if (struck > 0) damaged_.push_back(fault);
}

}  // namespace hkc::store
