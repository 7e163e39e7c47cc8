// Packs what a new machine may lack into the image: what the job has made in its temporary folder, small
// inputs that it has open, and what it has printed to a file. restart/carried.h puts them back.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "src/host/records/files.h"
#include "src/host/stopped/files/past.h"
#include "src/sys/mapped_vector.h"

namespace hkc::host::files {

class Carrier {
 public:
  // `limit` is for the bytes of all files together. With 0, nothing is carried or even listed.
  Carrier(uint64_t limit, std::string_view image_folder);

  // These run while threads are stopped, and only list.
  void add_temporary_folder();
  // After that, for each named file that the app has open or mapped.
  void add_open(const SeenFile& seen, const File& file);

  // In the writer: enters them all, and then, under run_aside(), copies those that fit.
  void enter_in(Records& records) const;
  void pack(Past& past, sys::MappedVector<char>& blobs, Records& records);

 private:
  using Role = Carried::Role;
  struct Item {
    SeenFile seen;
    Role role;
    std::string target;
    bool listed_whole = true;  // For a folder.
  };

  bool is_new(const SeenFile& seen) const;
  bool add_tree(const std::string& path, Role role);
  void add_item(const SeenFile& seen, Role role);
  uint64_t share_of(Role role) const;

  const uint64_t limit_;
  const std::string image_folder_;
  std::string folder_;  // The temporary one, as /proc would name it.
  bool folder_holds_images_ = false;
  size_t visited_ = 0;
  std::vector<Item> items_;
  std::map<std::string, size_t> by_path_;
  std::map<std::pair<dev_t, ino_t>, std::string> first_links_;
};

}  // namespace hkc::host::files
