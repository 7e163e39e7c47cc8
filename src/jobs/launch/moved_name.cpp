#include "src/jobs/launch/moved_name.h"

#include <set>

#include "src/image/format.h"
#include "src/image/reader.h"
#include "src/jobs/journal.h"
#include "src/jobs/name.h"
#include "src/store/folders.h"
#include "src/store/names.h"

namespace hkc::jobs {
namespace {

// Each job that has an image or a journal in `folder`, with the places where it has run.
std::map<std::string, std::vector<Place>> places_by_job(const std::string& folder) {
  std::map<std::string, std::vector<Place>> places;
  std::set<std::string> stems;
  for (const std::string& name : store::names_in(folder)) {
    if (const std::optional<std::string> job = Journal::job_of(name)) {
      const Result<History> history = Journal(folder, *job).read();
      if (history) std::ranges::copy(history->places, back_inserter(places[*job]));
    }
    const std::optional<store::ImageName> parsed = store::ImageName::parse(name);
    if (!parsed || stems.contains(parsed->stem)) continue;
    const auto reader = image::Reader::open(folder + "/" + name, {.any_owner = true, .open_bases = false});
    if (!reader) continue;
    stems.insert(parsed->stem);
    const image::Manifest& manifest = reader->manifest();
    places[manifest.job.substr(0, manifest.job.rfind("+rank"))].push_back(
        {manifest.start_folder, manifest.image_folder});
  }
  return places;
}

// A word such as --input=$PWD/data had the old folder in it.
std::vector<std::string> as_before(const Move& move, std::vector<std::string> command) {
  for (std::string& word : command) {
    for (size_t at = 0; (at = word.find(move.to, at)) != std::string::npos; at += move.from.size())
      word.replace(at, move.to.size(), move.from);
  }
  return command;
}

}  // namespace

std::string name_to_resume(const std::string& image_folder, const std::vector<std::string>& command) {
  const Place here = this_place(image_folder);
  std::string own = job_name("", command, here.start_folder);
  if (Journal(image_folder, own).exists()) return own;
  const std::map<std::string, std::vector<Place>> places = places_by_job(image_folder);
  if (places.contains(own)) return own;
  for (const auto& [job, visited] : places) {
    for (const Place& before : visited) {
      const std::optional<Move> move = find_move(before, here);
      if (!move || (job != job_name("", command, before.start_folder) &&
                    job != job_name("", as_before(*move, command), before.start_folder)))
        continue;
      // After another move, no image may be left to tell of the first place.
      static_cast<void>(Journal(image_folder, job).note_place(before));
      return job;
    }
  }
  return own;
}

}  // namespace hkc::jobs
