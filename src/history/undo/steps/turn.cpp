#include "src/history/undo/steps/turn.h"

#include <fcntl.h>

#include "src/base/file.h"
#include "src/base/log.h"

namespace hkc::history {
namespace {

RecordView view_of(const Record& record) {
  return {record.action, record.path, record.other, record.before, record.number, record.length};
}

}  // namespace

void Turn::Closer::operator()(Log* log) const {
  log->close();
  delete log;
}

Turn::Turn(const std::string& folder, const Record* began, uint64_t epoch) : folder_(folder), log_(new Log) {
  check(log_->open(folder, Log::IfMissing::create));
  int code = log_->lock();
  if (code == ENOENT && began != nullptr) {
    check(log_->begin_epoch(view_of(*began), epoch));
    code = log_->lock();
  }
  check(code);
}

Position Turn::append(const Record& record) {
  const Position frame{log_->epoch(), log_->size()};
  check(log_->append(view_of(record)));
  return frame;
}

void Turn::cancel(Position frame) {
  append({.action = Action::cancelled, .number = frame.offset, .length = log_->epoch() - frame.epoch});
}

void Turn::repair() { check(log_->repair()); }

void Turn::sync() { check(log_->sync()); }

void Turn::check(int code) const {
  if (code == 0) return;
  const Error failure = with_os_error("can't add to the file history " + printable(folder_), code);
  fail(code == EACCES ? failure.advise("give yourself the right to write to it, with chmod -R u+w")
                      : failure);
}

bool is_in_use(const std::string& folder) {
  const Result<Fd> lock = open_file(folder + "/lock", O_RDONLY | O_NONBLOCK);
  struct flock users = {.l_type = F_WRLCK, .l_start = Log::kPresenceByte, .l_len = 1};
  return lock && fcntl(lock->get(), F_OFD_GETLK, &users) == 0 && users.l_type != F_UNLCK;
}

}  // namespace hkc::history
