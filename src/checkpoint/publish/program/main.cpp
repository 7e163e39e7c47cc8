// hkc-publish ANNOUNCEMENT IMAGE FIGURES, which libhkc.so starts and waits for just before a program exits by
// a checkpoint. ANNOUNCEMENT is an encoded one in hexadecimal. IMAGE is the path that the image got in the
// end, and FIGURES are the members of group::Figures, with spaces between them.
#include <sstream>

#include "src/base/codec.h"
#include "src/base/log.h"
#include "src/checkpoint/publish/announcement.h"

namespace hkc::checkpoint {
namespace {

group::Figures read_figures(const std::string& text) {
  group::Figures figures;
  std::istringstream numbers(text);
  numbers >> figures.stall_us >> figures.stored_bytes >> figures.ctas_finished >> figures.ctas_in_flight >>
      figures.ctas_unstarted;
  if (!numbers) fail(error("'{}' are not the figures of a checkpoint", text));
  return figures;
}

int run(int argc, char** argv) {
  if (argc != 4) {
    log_error("hkc-publish is started by libhkc.so, and is of no use by itself");
    return 2;
  }
  const Status done = attempt([&] {
    auto announcement = decode<Announcement>(from_hex(argv[1]), "the announcement");
    announcement.publication.image = argv[2];
    replace_settings({.log = announcement.publication.log, .fault = announcement.fault});
    publish(announcement, read_figures(argv[3]));
  });
  if (!done) log_error("hkc-publish: {}", done.error().message());
  return done ? 0 : 1;
}

}  // namespace
}  // namespace hkc::checkpoint

int main(int argc, char** argv) { return hkc::checkpoint::run(argc, argv); }
