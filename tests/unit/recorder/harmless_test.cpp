// Whatever the recorder meets, the program's own calls go on as they would without it.
#include <sys/resource.h>
#include <sys/syscall.h>

#include <atomic>
#include <csignal>

#include "tests/support/seccomp.h"
#include "tests/unit/recorder/recording.h"

namespace hkc::history {
namespace {

using HarmlessRecorder = Recording;

TEST_F(HarmlessRecorder, TheProgramKeepsItsLocks) {
  const std::string path = make("db", std::string(200'000, 'a'));
  checkpoint();
  const Fd file = hooked_open(path, O_WRONLY);
  struct flock lock = {.l_type = F_WRLCK};
  ASSERT_EQ(fcntl(file.get(), F_SETLK, &lock), 0);
  hooked_write(file, "small");
  hooked({.kind = Kind::resize, .at = {.path = path.c_str()}}, [&] { return truncate(path.c_str(), 0); });
  EXPECT_EQ(in_child([&] { EXPECT_EQ(fcntl(file.get(), F_SETLK, &lock), -1); }), 0);
  EXPECT_TRUE(undone(path) == std::string(200'000, 'a'));
}

TEST_F(HarmlessRecorder, TheProgramMayReplaceTheRecordersDescriptors) {
  checkpoint();
  const Fd own(open(make("own", "").c_str(), O_WRONLY));
  std::vector<Fd> replaced;
  for (int fd = 0; fd < 4096; ++fd) {
    if (owns_descriptor(fd)) replaced.emplace_back(dup2(own.get(), fd));
  }
  EXPECT_EQ(replaced.size(), 3);
  hooked_open(at("a"), O_WRONLY | O_CREAT);
  EXPECT_THAT(name_changes(), ElementsAre("created a"));
  stop_recording();
  for (const Fd& file : replaced) EXPECT_EQ(write(file.get(), "x", 1), 1);
  EXPECT_EQ(contents_of(at("own")), "xxx");
}

TEST_F(HarmlessRecorder, AProgramWithNoDescriptorLeftIsStillRecorded) {
  const std::string path = make("data", std::string(100'000, 'a'));
  make("gone", "");
  checkpoint();
  EXPECT_EQ(in_child([&] {
              const Fd file(open(path.c_str(), O_WRONLY));
              const rlimit few = {32, 32};
              setrlimit(RLIMIT_NOFILE, &few);
              while (dup(file.get()) >= 0) {
              }
              EXPECT_EQ(hooked_write(file, std::string(100'000, 'b')), 100'000);
              EXPECT_EQ(hooked_remove(at("gone")), 0);
            }),
            0);
  EXPECT_THAT(name_changes(), ElementsAre("removed gone"));
  EXPECT_TRUE(undone(path) == std::string(100'000, 'a'));
}

TEST_F(HarmlessRecorder, AFileSizeLimitRaisesNoSignal) {
  checkpoint();
  for (const rlim_t bytes : {2000, 0}) {
    EXPECT_EQ(in_child([&] {
                const rlimit small = {bytes, bytes};
                setrlimit(RLIMIT_FSIZE, &small);
                for (int count = 0; count < 50; ++count) {
                  EXPECT_TRUE(hooked_open(at("a"), O_WRONLY | O_CREAT));
                  hooked_remove(at("a"));
                }
              }),
              0);
    if (bytes != 0)
      EXPECT_THAT(name_changes(), ElementsAre("lost a", "lost "));
    else
      EXPECT_THAT(records(), IsEmpty());
    checkpoint();
  }
}

TEST_F(HarmlessRecorder, AFileThatCannotBeReadIsLostByName) {
  const Fd file(open(make("secret", "old").c_str(), O_WRONLY));
  checkpoint();
  EXPECT_EQ(in_child([&] {
              test::refuse_call(SYS_openat, EACCES, 2, O_NONBLOCK, O_NONBLOCK);
              EXPECT_EQ(hooked_write(file, "new"), 3);
            }),
            0);
  EXPECT_THAT(name_changes(), ElementsAre("lost secret"));
}

TEST_F(HarmlessRecorder, ARemovedHistoryIsMadeAnewAtTheNextCheckpoint) {
  checkpoint();
  const Fd file = hooked_open(at("a"), O_WRONLY | O_CREAT);
  fs::remove_all(folder());
  EXPECT_EQ(hooked_write(file, "x"), 1);
  EXPECT_EQ(hooked_remove(at("a")), 0);
  EXPECT_FALSE(is_recording());
  EXPECT_FALSE(fs::exists(folder()));
  const uint64_t lost_epoch = epoch_;
  checkpoint();
  EXPECT_GT(epoch_, lost_epoch);
  hooked_open(at("b"), O_WRONLY | O_CREAT);
  EXPECT_THAT(name_changes(), ElementsAre("created b"));
}

TEST_F(HarmlessRecorder, NoMappingOfTheHistoryIsLeftForAnImage) {
  checkpoint();
  hooked_open(at("a"), O_WRONLY | O_CREAT);
  const auto maps_history = [&] {
    return contents_of("/proc/self/maps").find(folder()) != std::string::npos;
  };
  ASSERT_TRUE(maps_history());
  EXPECT_EQ(in_child([&] { EXPECT_FALSE(maps_history()); }), 0);
  prepare_for_snapshot();
  EXPECT_FALSE(maps_history());
}

TEST_F(HarmlessRecorder, AVforkChildLeavesItsParentsDescriptorsAsTheyAre) {
  const std::string path = make("parents", "old");
  const std::string childs = at("childs");
  const Fd file(open(path.c_str(), O_WRONLY));
  checkpoint();
  const auto work = [&] {
    close(file.get());
    hooked_write(hooked_open(childs, O_WRONLY | O_CREAT), "x");
  };
  std::vector<char> stack(256 << 10);
  const auto run = [](void* argument) { return (*static_cast<decltype(&work)>(argument))(), 0; };
  waitpid(clone(run, stack.data() + stack.size(), CLONE_VM | CLONE_VFORK | SIGCHLD,
                const_cast<void*>(static_cast<const void*>(&work))),
          nullptr, 0);
  hooked_write(file, "new");
  EXPECT_THAT(name_changes(), ElementsAre("created childs"));
  EXPECT_EQ(undone(path), "old");
}

std::atomic<const char*> handlers_path;
std::atomic<const char*> handlers_frame;

void truncate_in_handler(int) {
  const char here = 0;
  handlers_frame = &here;  // NOLINT(clang-analyzer-core.StackAddressEscape): it is only subtracted.
  hooked({.kind = Kind::resize, .at = {.path = handlers_path}}, [] { return 0; });
  hooked({.kind = Kind::remove, .at = {.path = handlers_path}}, [] { return 0; });
}

TEST_F(HarmlessRecorder, ASignalHandlerNeedsLittleStack) {
  if (std::ifstream maps("/proc/self/maps");
      std::string(std::istreambuf_iterator(maps), {}).find("san.so") != std::string::npos)
    GTEST_SKIP() << "a sanitizer's frames are larger";
  const std::string warm = make("warm", std::string(100'000, 'a'));
  const std::string path = make("data", std::string(1000, 'a'));
  checkpoint(1 << 20);
  EXPECT_EQ(in_child([&] {
              // The loader binds libc's functions at their first use, with a large frame of its own.
              handlers_path = warm.c_str();
              truncate_in_handler(0);
              checkpoint(1 << 20);
              std::string stack(64 << 10, '?');
              const stack_t alternate = {.ss_sp = stack.data(), .ss_size = stack.size()};
              sigaltstack(&alternate, nullptr);
              struct sigaction action = {};
              action.sa_handler = truncate_in_handler;
              action.sa_flags = SA_ONSTACK;
              sigaction(SIGUSR2, &action, nullptr);
              handlers_path = path.c_str();
              raise(SIGUSR2);
              EXPECT_THAT(name_changes(), ElementsAre("removed data"));
              EXPECT_LT(handlers_frame - &stack[stack.find_first_not_of('?')], 4096);
            }),
            0);
}

}  // namespace
}  // namespace hkc::history
