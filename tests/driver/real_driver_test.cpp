// The hooks against NVIDIA's own driver library, which loads without a GPU.
#include <dlfcn.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <csignal>
#include <numeric>
#include <sstream>

#include "src/driver/driver.h"
#include "src/driver/imports.h"
#include "tests/support/child.h"
#include "tests/support/paths.h"

namespace hkc::test {
namespace {

using testing::HasSubstr;

std::string driver_folder() { return source(".deps/compat/cuda-compat"); }

Environment with_hkc(Environment env) {
  env["LD_PRELOAD"] = built("lib/libhkc.so");
  return env;
}

const driver::EntryPoint* row_of(const std::string& name) {
  const auto* row = std::find_if(std::begin(driver::kTable), std::end(driver::kTable),
                                 [&](const driver::EntryPoint& each) { return name == each.name; });
  return row == std::end(driver::kTable) ? nullptr : row;
}

// A line of cudaTypedefs.h, such as `typedef CUresult (CUDAAPI *PFN_cuMemcpy_v7000_ptds)(CUdeviceptr_v2 dst,
// ...);`.
struct Abi {
  std::string name;
  int version = 0;
  bool per_thread = false;
  std::vector<std::string> parameters;
};

std::vector<Abi> declared_abis() {
  std::vector<Abi> abis;
  std::istringstream header(read_file(HKC_CUDA_INCLUDE "/cudaTypedefs.h").value());
  for (std::string line; std::getline(header, line);) {
    const size_t start = line.find("*PFN_");
    if (line.find("typedef CUresult") == std::string::npos || start == std::string::npos) continue;
    const size_t end = line.find(')', start);
    const std::string symbol = line.substr(start + 5, end - start - 5);
    const size_t version = symbol.rfind("_v");
    Abi& abi = abis.emplace_back(symbol.substr(0, version), std::stoi(symbol.substr(version + 2)),
                                 symbol.find("_pt", version) != std::string::npos);
    std::istringstream list(line.substr(line.find('(', end) + 1));
    for (std::string parameter; std::getline(list >> std::ws, parameter, ',');)
      abi.parameters.push_back(parameter);
  }
  return abis;
}

struct Found {
  std::string file;
  std::string symbol;
};

std::vector<Found> look_up(const std::string& requests, const Environment& env) {
  const TempDir folder;
  write_file(folder / "requests", requests).value();
  const Outcome outcome =
      run({{"sh", "-c", "exec \"$0\" < \"$1\"", built("programs/look_up"), folder / "requests"}, env});
  EXPECT_EQ(outcome.status, 0) << "is the driver library in " << driver_folder() << "?\n" << outcome.err;
  std::vector<Found> found;
  std::istringstream lines(outcome.out);
  for (Found next; lines >> next.file >> next.symbol;) found.push_back(next);
  return found;
}

class RealDriver : public testing::Test {
 protected:
  // The symbol that each request gives without hkc. With it, each must give the same, or the hook of that
  // name.
  std::vector<Found> expect_hooks(const std::string& requests) {
    const std::vector<Found> plain = look_up(requests, env_);
    const std::vector<Found> hooked = look_up(requests, with_hkc(env_));
    EXPECT_EQ(plain.size(), std::count(requests.begin(), requests.end(), '\n'));
    EXPECT_EQ(hooked.size(), plain.size());
    for (size_t i = 0; i < std::min(plain.size(), hooked.size()); ++i) {
      const driver::EntryPoint* row = row_of(plain[i].symbol);
      EXPECT_NE(row, nullptr) << "line " << i + 1 << " gives " << plain[i].symbol
                              << ", which the table lacks";
      EXPECT_EQ(hooked[i].symbol, plain[i].symbol);
      EXPECT_EQ(hooked[i].file,
                row != nullptr && row->kind != driver::Kind::pass ? "libhkc.so" : plain[i].file)
          << plain[i].symbol;
    }
    return plain;
  }

  void expect_same_behaviour(const std::string& program, const std::string& library) {
    const Outcome plain = run({{built(program)}, env_});
    Environment watched = with_hkc(env_);
    const Outcome hooked = run({{built(program)}, watched});
    EXPECT_EQ(plain.status, 0);
    EXPECT_THAT(plain.out, HasSubstr(": "));
    EXPECT_EQ(hooked.status, plain.status);
    EXPECT_EQ(hooked.out, plain.out);
    EXPECT_EQ(hooked.err, plain.err);
    watched["HKC_LOG"] = "debug";
    EXPECT_THAT(run({{built(program)}, watched}).err,
                testing::ContainsRegex(library + ".* reaches the driver through hkc"));
  }

  const Environment env_ = {
      {"LD_LIBRARY_PATH", driver_folder() + ":" + toolkit("lib64") + ":" + toolkit("lib")}};
};

// Or -1. Each word of the call holds its own position.
intptr_t stream_position(const driver::EntryPoint& row) {
  driver::Call::Words words{};
  std::iota(words.begin(), words.end(), 0);
  const driver::Call call(static_cast<driver::Id>(&row - driver::kTable), words);
  return call.has(arg::stream) ? reinterpret_cast<intptr_t>(call[arg::stream]) : -1;
}

void expect_forwardable(const Abi& abi, const driver::EntryPoint& row) {
  int stream = -1;
  size_t words = 0;
  for (size_t i = 0; i < abi.parameters.size(); ++i) {
    const std::string& parameter = abi.parameters[i];
    const bool by_value = parameter.find('*') == std::string::npos;
    if (by_value && parameter.starts_with("CUstream ")) stream = static_cast<int>(i);
    EXPECT_FALSE(by_value && (parameter.starts_with("float") || parameter.starts_with("double"))) << row.name;
    words += by_value && parameter.starts_with("CUipc") ? 8 : 1;
  }
  EXPECT_LE(words, 14) << row.name;
  if (row.kind == driver::Kind::refuse) return;
  EXPECT_EQ(stream_position(row), stream) << row.name;
  EXPECT_EQ(row.per_thread, abi.per_thread) << row.name;
}

TEST_F(RealDriver, EveryNameVersionAndFlagGetsTheHookOfItsAbi) {
  const std::vector<Abi> abis = declared_abis();
  ASSERT_GT(abis.size(), 600);
  std::string requests;
  for (const Abi& abi : abis)
    requests += fmt::format("{} {} {}\n", abi.name, abi.version, abi.per_thread ? 2 : 1);
  const std::vector<Found> found = expect_hooks(requests);
  for (size_t i = 0; i < found.size(); ++i) {
    const driver::EntryPoint* row = row_of(found[i].symbol);
    if (row != nullptr && row->kind != driver::Kind::pass) expect_forwardable(abis[i], *row);
  }
}

TEST_F(RealDriver, EveryExportIsInTheTableAndDlsymGivesItsHook) {
  std::istringstream symbols(run({{"nm", "-D", "--defined-only", driver_folder() + "/libcuda.so.1"}}).out);
  std::string requests;
  for (std::string address, type, name; symbols >> address >> type >> name;) {
    if (name.starts_with("cu") && isupper(name[2]) != 0) requests += name + " 0 0\n";
  }
  constexpr size_t kNewerThanThisDriver = 23;
  EXPECT_EQ(expect_hooks(requests).size(), driver::kEntryPoints - kNewerThanThisDriver);
}

TEST_F(RealDriver, AStaticRuntimeProgramBehavesTheSame) {
  expect_same_behaviour("programs/static_runtime", "static_runtime");
}

TEST_F(RealDriver, ACublasProgramBehavesTheSame) {
  expect_same_behaviour("programs/uses_cublas", "libcublas");
}

TEST(Dlsym, KeepsOtherCallersNextAndDefault) {
  const Outcome outcome =
      run({{"true"}, {{"LD_PRELOAD", built("lib/libhkc.so") + " " + built("programs/libasks_next.so")}}});
  EXPECT_EQ(outcome.out, "next: none\ndefault: itself\n");
}

TEST(UnknownEntryPoint, WorksAndBlocksCheckpointsByNameOnceItSucceeds) {
  const TempDir folder;
  Child app({{built("programs/calls_unknown")},
             with_hkc({{"LD_LIBRARY_PATH", built("tests/newer_driver")}}),
             folder.path()});
  EXPECT_EQ(app.await_out("failed"), "failed with 18");
  app.signal(SIGUSR1);
  EXPECT_THAT(app.await_err("hkc: checkpoint"), HasSubstr("saved"));
  app.write_input("\n");
  EXPECT_EQ(app.await_out("result"), "result 0");
  app.signal(SIGUSR1);
  EXPECT_THAT(app.await_err("hkc: checkpoint"), HasSubstr("refused: the program has called cuFromTheFuture"));
}

TEST(UnknownEntryPoint, IsFoundAmongALibrarysImports) {
  ASSERT_NE(dlopen(built("tests/newer_driver/libcuda.so.1").c_str(), RTLD_NOW), nullptr);
  ASSERT_TRUE(driver::attach());
  EXPECT_EQ(driver::new_unknown_import(), std::nullopt);
  ASSERT_NE(dlopen(built("programs/libimports_unknown.so").c_str(), RTLD_LAZY), nullptr);
  EXPECT_EQ(driver::new_unknown_import(), "cuFromTheFuture");
}

TEST(Library, ExportsOnlyHooksAndNeedsOnlyGlibc) {
  const std::string library = built("lib/libhkc.so");
  std::istringstream symbols(run({{"nm", "-D", "--defined-only", library}}).out);
  size_t count = 0;
  for (std::string address, type, name; symbols >> address >> type >> name; ++count) {
    for (const char* foreign : {"_Z", "ZSTD", "LZ4", "XXH", "__cxa", "__gxx", "_Unwind"}) {
      EXPECT_FALSE(name.starts_with(foreign)) << name;
    }
  }
  EXPECT_GT(count, 300);
  const std::string dynamic = run({{"readelf", "-d", library}}).out;
  EXPECT_THAT(dynamic, HasSubstr("[libc.so.6]"));
  for (const char* other :
       {"[libcuda", "[libstdc++", "[libgcc_s", "[libzstd", "[liblz4", "[libelf", "[libfmt"}) {
    EXPECT_THAT(dynamic, testing::Not(HasSubstr(other)));
  }
}

}  // namespace
}  // namespace hkc::test
