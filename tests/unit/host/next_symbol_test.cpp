#include "src/elf/next_symbol.h"

#include <dlfcn.h>
#include <gtest/gtest.h>

#include "src/elf/loaded_object.h"

namespace hkc::elf {
namespace {

TEST(NextSymbol, AgreesWithDlsymOnEveryFunctionOfLibc) {
  const auto functions = LoadedObject::holding(dlsym(RTLD_NEXT, "fopen"))->defined_functions();
  ASSERT_GT(functions.size(), 1000U);
  for (const auto& function : functions) {
    const char* name = function.name.data();
    EXPECT_EQ(next_symbol(name), dlsym(RTLD_NEXT, name)) << name;
    for (const char* version : {"GLIBC_2.2.5", "GLIBC_2.3.2", "GLIBC_2.15"})
      EXPECT_EQ(next_symbol(name, version), dlvsym(RTLD_NEXT, name, version)) << name << "@" << version;
  }
}

TEST(NextSymbol, FindsWhatAResolverChoosesAndWhatTheLoaderHas) {
  for (const char* name : {"memcpy", "strlen", "__tls_get_addr"}) {
    EXPECT_NE(next_symbol(name), nullptr) << name;
    EXPECT_EQ(next_symbol(name), dlsym(RTLD_NEXT, name)) << name;
  }
  EXPECT_EQ(next_symbol("no_library_has_this"), nullptr);
}

}  // namespace
}  // namespace hkc::elf
