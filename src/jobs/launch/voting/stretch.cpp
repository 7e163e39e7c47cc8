#include "src/jobs/launch/voting/stretch.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "src/base/codec.h"
#include "src/base/file.h"
#include "src/base/log.h"
#include "src/store/names.h"

namespace hkc::jobs {
namespace {

std::string vote_state_path(const Settings& settings) {
  return fmt::format("{}/.{}.stretch", settings.dir, settings.job);
}

}  // namespace

uint64_t sequence_of(const std::string& image) {
  return store::ImageName::parse(image).value_or(store::ImageName{}).sequence;
}

VoteState load_vote_state(const Settings& settings) {
  const std::string path = vote_state_path(settings);
  const Result<Fd> file = open_file(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
  if (!file && file.error().os_error == ENOENT) return {};
  Result<VoteState> state = attempt([&] {
    struct stat status{};
    if (fstat(file->get(), &status) != 0 || !S_ISREG(status.st_mode) || status.st_uid != geteuid())
      fail(error("{} is not a file of this user's", path));
    const std::string bytes = read_all(file->get()).value();
    const size_t check = Hash{}.hex().size();
    if (bytes.size() < check || !bytes.starts_with(hash_bytes(std::string_view(bytes).substr(check)).hex()))
      fail(error("{} is damaged", path));
    return decode<VoteState>(std::string_view(bytes).substr(check), path);
  });
  if (state) return std::move(state).value();
  log_warning("{}; the vote that was under way is lost, with the output that it held", state.error().what);
  return {};
}

void save_vote_state(const Settings& settings, const VoteState& state) {
  const std::string path = vote_state_path(settings);
  const std::string draft = path + ".new";
  const Status saved = attempt([&] {
    unlink(draft.c_str());
    const Fd file = open_file(draft, O_WRONLY | O_CREAT | O_EXCL).value();
    const std::string bytes = encode(state);
    write_all(file.get(), hash_bytes(bytes).hex()).value();
    write_all(file.get(), bytes).value();
    if (fdatasync(file.get()) != 0 || rename(draft.c_str(), path.c_str()) != 0)
      fail(os_error("can't replace it"));
  });
  if (saved) return;
  log_warning("can't save {}: {}; only this hkc run can finish the vote", path, saved.error().what);
  // An older state would hold output that has been printed.
  unlink(draft.c_str());
  unlink(path.c_str());
}

void delete_vote_state(const Settings& settings) { unlink(vote_state_path(settings).c_str()); }

}  // namespace hkc::jobs
