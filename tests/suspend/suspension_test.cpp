// All that happens between the driver's Lock and Unlock.
#include <gmock/gmock.h>

#include <algorithm>
#include <csignal>

#include "src/base/directory.h"
#include "src/base/settings/settings.h"
#include "tests/direct/harness/holder.h"

namespace hkc::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;

class Suspension : public testing::Test {
 protected:
  Holder& start(const Environment& env, const std::vector<std::string>& launcher = {}) {
    const Environment usual = {{"HKC_DATA_PATH", "driver"}, {"SOFTGPU_RESTORED_DIR", marks_.path()}};
    holder_.emplace(usual + env, TempDir::Place::memory, launcher);
    holder_->order("allocate 2 100000");
    return *holder_;
  }

  void expect_unharmed() {
    EXPECT_EQ(holder_->ask("check"), "ok");
    EXPECT_EQ(holder_->ask("neighbours"), "ok");
  }

  // Without a mount or a user namespace, softgpu's devices have other names.
  bool devices_have_their_names() { return holder_->ask("devices") != "0"; }

  std::string checkpoint_and_exit() {
    const Outcome asked =
        run({{built("bin/hkc"), "checkpoint", "--exit", std::to_string(holder_->process().pid())}});
    EXPECT_EQ(holder_->finish().status, kExitCheckpointed) << asked.err;
    return asked.out.substr(0, asked.out.find('\n'));
  }

  std::vector<std::string> restored_contexts() const { return list_directory(marks_.path()).value(); }

  std::vector<std::string> images() const {
    std::vector<std::string> names = list_directory(holder_->folder().path()).value();
    std::erase_if(names, [](const std::string& name) { return !name.ends_with(".hkc"); });
    return names;
  }

  TempDir marks_;
  std::optional<Holder> holder_;
};

// SOFTGPU_CHECKPOINT, and the data path.
class DriversAddresses : public Suspension,
                         public testing::WithParamInterface<std::tuple<std::string, std::string>> {};

TEST_P(DriversAddresses, GoToNobodyElse) {
  const auto& [style, path] = GetParam();
  Holder& holder = start({{"SOFTGPU_CHECKPOINT", style + ",slowly"}, {"HKC_DATA_PATH", path}});
  holder.order("start_allocating");
  holder.order("start_coveting 1000000");
  std::string image = holder.checkpoint();
  expect_unharmed();
  for (int generation = 0; generation < 2; ++generation) {
    holder.restart(image);
    expect_unharmed();
    image = holder.checkpoint();
    expect_unharmed();
    EXPECT_EQ(holder.ask("covers"), "0");
  }
}

INSTANTIATE_TEST_SUITE_P(Styles, DriversAddresses,
                         testing::Combine(testing::Values("slowly", "same-thread,noreplace", "hint", "mremap",
                                                          "placeholders", "placeholders,hint",
                                                          "syscall,placeholders,noreplace"),
                                          testing::Values("driver", "direct")),
                         [](const auto& info) {
                           std::string name = std::get<0>(info.param) + "_" + std::get<1>(info.param);
                           std::ranges::replace_if(
                               name, [](char letter) { return letter == ',' || letter == '-'; }, '_');
                           return name;
                         });

TEST_F(Suspension, BuffersThatComeAndGoMeanwhileKeepTheirContents) {
  Holder& holder = start({{"SOFTGPU_LINK_GBPS", "0.02"}});
  holder.order("start_allocating");
  for (int round = 0; round < 5; ++round) {
    holder.checkpoint();
    expect_unharmed();
  }
}

TEST_F(Suspension, LeavesNoAddressesBehind) {
  Holder& holder = start({});
  const auto mapped_after = [&](int rounds, bool restarts) {
    for (; rounds > 0; --rounds) {
      const std::string image = holder.checkpoint();
      if (restarts) holder.restart(image);
      holder.order("check");
    }
    // This is answered once the checkpoint thread has put everything away.
    run({{built("bin/hkc"), "status", std::to_string(holder.process().pid())}});
    return std::stol(holder.ask("mapped"));
  };
  // The driver frees its copy of this each time.
  holder.order("allocate 1 4000000");
  for (const bool restarts : {false, true}) {
    const long before = mapped_after(2, restarts);
    EXPECT_LT(mapped_after(3, restarts), before + 4'000'000);
  }
}

TEST_F(Suspension, CoversWhatADriverUnmapsUnseen) {
  for (const std::string style : {"raw", "raw,placeholders", "raw,placeholders,noreplace"}) {
    SCOPED_TRACE(style);
    Holder& holder = start({{"SOFTGPU_CHECKPOINT", style}});
    if (!devices_have_their_names()) GTEST_SKIP() << "softgpu can't name its devices here";
    const std::string image = holder.checkpoint();
    const std::string devices = holder.ask("devices");
    holder.restart(image);
    expect_unharmed();
    EXPECT_EQ(holder.ask("devices"), devices);
    EXPECT_EQ(holder.ask("covers"), "0");
  }
}

TEST_F(Suspension, KeepsUnseenHolesCoveredAcrossARestart) {
  Holder& holder = start({{"SOFTGPU_CHECKPOINT", "raw"}, {"SOFTGPU_HANG", "cuCheckpointProcessRestore"}});
  if (!devices_have_their_names()) GTEST_SKIP() << "softgpu can't name its devices here";
  holder.order("note_addresses");
  holder.restart(checkpoint_and_exit());
  holder.process().await_err("softgpu: hanging");
  holder.order("addresses_are_taken");
}

TEST_F(Suspension, WaitsForWhatGotIntoAnUnseenHoleToGo) {
  Holder& holder = start({{"SOFTGPU_CHECKPOINT", "raw,slowly"}});
  if (!devices_have_their_names()) GTEST_SKIP() << "softgpu can't name its devices here";
  holder.order("start_coveting 200");
  std::string image;
  for (int tries = 0; tries < 100 && holder.ask("neighbours") == "ok"; ++tries) image = holder.checkpoint();
  holder.order("await_coveting");
  EXPECT_EQ(holder.ask("neighbours"), "got the driver's address");
  holder.restart(image);
  holder.order("await_coveting");
  EXPECT_EQ(holder.ask("check"), "ok");
  EXPECT_EQ(holder.ask("neighbours"), "got the driver's address");
}

TEST_F(Suspension, EndsTheProgramRatherThanLetTheDriverOverwriteIt) {
  Holder& holder = start({{"SOFTGPU_CHECKPOINT", "raw,slowly"}, {"HKC_TIMEOUT", "1s"}, {"HKC_KEEP", "0"}});
  if (!devices_have_their_names()) GTEST_SKIP() << "softgpu can't name its devices here";
  holder.order("start_coveting 1000000");
  size_t saved = 0;
  for (; holder.request().status == 0; ++saved) ASSERT_EQ(holder.ask("neighbours"), "ok");
  const Outcome ended = holder.finish();
  EXPECT_EQ(ended.status, kExitFailure);
  EXPECT_THAT(ended.err, HasSubstr("would now overwrite the memory that the program has got there"));
  EXPECT_THAT(images(), SizeIs(saved));
}

TEST_F(Suspension, ADriverThatNeedsItsHolesAndCannotBeSeenFailsOpenly) {
  Holder& holder = start({{"SOFTGPU_CHECKPOINT", "raw,noreplace"}});
  if (!devices_have_their_names()) GTEST_SKIP() << "softgpu can't name its devices here";
  holder.checkpoint();
  const Outcome ended = holder.finish();
  EXPECT_EQ(ended.status, kExitCheckpointed);
  EXPECT_THAT(ended.err, HasSubstr("the driver can't give the GPU back"));
}

TEST_F(Suspension, TheDriversLocksFollowItsThreadsToNewIds) {
  for (const std::string style : {"", "same-thread"}) {
    SCOPED_TRACE(style);
    Holder& holder = start({{"SOFTGPU_CHECKPOINT", style}});
    for (int generation = 0; generation < 2; ++generation) {
      holder.restart(holder.checkpoint(), {}, {built("programs/process_machine"), "no_namespaces"});
      expect_unharmed();
    }
  }
}

// As in gVisor: the namespaces can be made, but ids can't be chosen in them, and /proc says little.
TEST_F(Suspension, WorksWithATerseProcAndNoChoiceOfIds) {
  Holder& holder = start({{"HKC_FAULT", "terse-proc:error"}});
  holder.restart(holder.checkpoint(), {{"HKC_FAULT", "restart-namespaces:error"}});
  expect_unharmed();
}

TEST_F(Suspension, AFailedCheckpointThatLeftTheDeviceWorkingIsOnlyRefused) {
  for (const std::string path : {"driver", "direct"}) {
    Holder& holder = start({{"SOFTGPU_FAIL", "cuCheckpointProcessCheckpoint:1"}, {"HKC_DATA_PATH", path}});
    EXPECT_THAT(holder.request().err, HasSubstr("the driver can't save the GPU's state"));
    expect_unharmed();
    holder.restart(holder.checkpoint());
    expect_unharmed();
  }
}

TEST_F(Suspension, AFailedCheckpointThatHarmedTheDeviceEndsTheProgram) {
  for (const auto& [style, finding] :
       {std::pair{"loses-memory", "device memory can't be read"},
        std::pair{"loses-mappings", "it has unmapped a part of its devices"}}) {
    Holder& holder = start({{"SOFTGPU_CHECKPOINT", style}});
    if (!devices_have_their_names() && style == std::string("loses-mappings")) continue;
    EXPECT_THAT(holder.request().err, HasSubstr(finding));
    EXPECT_EQ(holder.finish().status, kExitFailure);
    EXPECT_THAT(images(), IsEmpty());
  }
}

TEST_F(Suspension, AllowsTheDriverHostMemoryForWhatItKeepsOnTheGpu) {
  const auto request_with = [&](const std::string& own_memory, int free_mib) {
    Holder& holder = start({{"SOFTGPU_OWN_MEMORY", own_memory}},
                           {built("programs/process_machine"), fmt::format("free_mib={}", free_mib)});
    Outcome asked = holder.request();
    expect_unharmed();
    return asked;
  };
  if (run({{built("programs/process_machine"), "with_namespaces", "true"}}).status != 0)
    GTEST_SKIP() << "namespaces are not allowed here";
  EXPECT_THAT(request_with("455M", 400).err, ContainsRegex("the driver needs 52[.0-9]+ MiB of host memory"));
  EXPECT_EQ(request_with("0", 100).status, 0);
  // As if other processes had filled the GPU.
  EXPECT_EQ(request_with("15G", 600).status, 0);
}

TEST_F(Suspension, TheDebugLogNamesEachCallAndThenTimesIt) {
  Holder& holder = start({{"HKC_DATA_PATH", "direct"}});
  const auto expect_calls = [&](std::initializer_list<std::string> calls) {
    for (const std::string& call : calls) {
      holder.process().await_err("hkc: calling " + call);
      EXPECT_THAT(holder.process().await_err(""), ContainsRegex(call + ".* took [0-9]+\\.[0-9]{6} s"));
    }
  };
  const std::string image = holder.checkpoint();
  expect_calls({"cuMemcpyDtoHAsync", "cuMemUnmap", "cuCheckpointProcessLock", "cuCheckpointProcessCheckpoint",
                "cuCheckpointProcessRestore", "cuCheckpointProcessUnlock", "cuMemCreate",
                "cuMemcpyHtoDAsync"});
  holder.restart(image, {{"HKC_LOG", "debug"}});
  expect_calls({"cuInit", "cuCheckpointProcessRestore", "cuCheckpointProcessUnlock", "cuMemCreate"});
}

TEST_F(Suspension, ACallThatHangsInARestartIsTheLastInTheLog) {
  Holder& holder = start({{"SOFTGPU_HANG", "cuCheckpointProcessRestore"}});
  holder.restart(checkpoint_and_exit());
  holder.process().await_err("hkc: calling cuCheckpointProcessRestore");
  EXPECT_EQ(holder.process().await_err(""), "softgpu: hanging in cuCheckpointProcessRestore");
}

TEST_F(Suspension, ExitingAfterACheckpointLeavesNoRestoredContext) {
  Holder& holder = start({});
  holder.checkpoint();
  EXPECT_THAT(restored_contexts(), SizeIs(1));
  const std::string image = checkpoint_and_exit();
  EXPECT_THAT(restored_contexts(), IsEmpty());
  holder.restart(image, {{"HKC_EXIT_SIGNAL", "TERM"}});
  expect_unharmed();
  EXPECT_THAT(restored_contexts(), SizeIs(1));
  holder.process().signal(SIGTERM);
  EXPECT_EQ(holder.process().wait().status, kExitCheckpointed);
  EXPECT_THAT(restored_contexts(), IsEmpty());
}

TEST_F(Suspension, NorDoesAFailureAfterTheDriversRestore) {
  for (const std::string call : {"cuCheckpointProcessUnlock", "cuMemcpyHtoDAsync"}) {
    SCOPED_TRACE(call);
    Holder& holder = start({{"SOFTGPU_FAIL", call}, {"HKC_DATA_PATH", "direct"}});
    const std::string image = holder.checkpoint();
    EXPECT_EQ(holder.finish().status, kExitCheckpointed);
    EXPECT_THAT(restored_contexts(), IsEmpty());
    holder.restart(image);
    EXPECT_EQ(holder.finish().status, kExitFailure);
    EXPECT_THAT(restored_contexts(), IsEmpty());
  }
}

TEST_F(Suspension, NorDoesAnExitAfterASnapshot) {
  const TempDir folder;
  Child app({{built("bin/hkc"), "run", "--softgpu", "--", built("programs/jobs_steps")},
             {{"SOFTGPU_RESTORED_DIR", marks_.path()}, {"HKC_CACHE", "off"}},
             folder.path()});
  app.write_input("cuda\ncheckpoint\nprotect\n");
  app.await_out("protect: ");
  EXPECT_THAT(restored_contexts(), SizeIs(1));
  Child client({{built("bin/hkc"), "checkpoint", "--exit", std::to_string(app.pid())}});
  app.write_input("await-due\nsnapshot\n");
  EXPECT_EQ(app.wait().status, kExitCheckpointed);
  EXPECT_THAT(restored_contexts(), IsEmpty());
}

TEST_F(Suspension, NorDoesASupervisorThatClearsUpAfterAFailure) {
  // The first try leaves the program behind, and dies.
  const std::string script =
      R"(test -e die && exit; exec 3<&0; "$0" <&3 3<&- & until test -e die; do sleep 0.02; done; kill -9 $$)";
  Holder& holder = start(
      {}, {"env", "-u", "LD_PRELOAD", built("bin/hkc"), "run", "--supervise", "--", "sh", "-c", script});
  const std::string image = holder.checkpoint();
  EXPECT_THAT(restored_contexts(), SizeIs(1));
  unlink(image.c_str());
  write_file(holder.folder() / "die", "").value();
  const Outcome ended = holder.process().wait();
  EXPECT_EQ(ended.status, 0) << ended.err;
  EXPECT_THAT(restored_contexts(), IsEmpty());
}

}  // namespace
}  // namespace hkc::test
