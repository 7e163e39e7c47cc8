#include "src/store/publication.h"

#include "src/base/codec.h"
#include "src/store/folders.h"
#include "src/store/names.h"

namespace hkc::store {

bool Publication::is_on_node() const { return folder_of(image) != dir; }

std::string Publication::stem() const {
  const std::optional<ImageName> name = ImageName::parse(name_of(image));
  if (!name) fail(error("{} does not have the name of a checkpoint", image));
  return name->stem;
}

Publication publication_of(const Settings& settings, const std::string& image, const std::string& origin,
                           bool exiting, bool first) {
  return {.image = image,
          .origin = name_of(origin),
          .exiting = exiting,
          .dir = settings.dir,
          .local_dir = settings.local_dir,
          .node = node_name(settings),
          .levels = settings.levels,
          .keep = settings.keep,
          .local_keep = settings.local_keep.value_or(settings.keep),
          .max_bytes = settings.max_bytes,
          .group_size = settings.group_size,
          .parities = settings.parities,
          .flush_rate = settings.flush_rate,
          .log = settings.log,
          .first = first};
}

std::string to_bytes(const Publication& publication) { return encode_fixed(publication); }

Publication publication_from(std::string_view bytes) {
  return decode_fixed<Publication>(bytes, "the program's message about its new image");
}

}  // namespace hkc::store
