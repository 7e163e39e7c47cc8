// The folders of the levels. The file "local-storage" in HKC_DIR holds a random key, which names the folder
// on each node. So node-local images follow an HKC_DIR that is moved, and are forgotten when it is emptied.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "src/base/error.h"
#include "src/base/settings/settings.h"
#include "src/store/levels/records.h"

namespace hkc::store {

// One node's folders for one HKC_DIR.
struct Folders {
  std::string shared;
  std::string node;
  std::string local;  // Empty if this HKC_DIR has never had a node-local level.

  // Makes nothing. An empty `local_dir` means the one that was last used.
  static Folders find(const std::string& shared, const std::string& local_dir, const std::string& node);

  std::string of(Level level) const;
  std::string path(const Place& place) const { return of(place.level) + "/" + place.name; }
  // False if the local folder is missing, or is not this user's alone.
  bool has_local() const;
  // Returns of(level), or fail()s.
  std::string make(Level level) const;
};

// HKC_NODE, or the host's name.
std::string node_name(const Settings& settings);

// Makes this node's folder, and the key if there is none yet, and returns the folder. fail()s on an error.
std::string make_node_folder(const Settings& settings);

// Makes `local_dir` the HKC_LOCAL_DIR that was last used. fail()s on an error.
void remember_local_dir(const std::string& shared, const std::string& local_dir);

// The HKC_DIR that an image belongs to: its own folder, unless it lies in node-local storage.
std::string home_folder(const std::string& image);

// A random name for a run or a history. fail()s on an error.
std::string new_uuid();

// The names in a folder, or none if it can't be listed.
std::vector<std::string> names_in(const std::string& folder);

// Writes a small file. Even after a crash, readers find the old contents or the new. fail()s on an error.
void replace_file(const std::string& path, std::string_view bytes);

}  // namespace hkc::store
