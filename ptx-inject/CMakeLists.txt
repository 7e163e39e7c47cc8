hkc_library(hkc_ptx_read DIRS parse fatbin link USES hkc_base dep::zstd dep::lz4)
# Apart, so that libhkc.so does not need libelf.
hkc_library(hkc_ptx_elf DIRS elf USES hkc_ptx_read dep::elf)

hkc_library(hkc_ptx
  DIRS . ir analysis/control analysis/values analysis/threads analysis/placement
       passes passes/module passes/prepare passes/safepoints passes/entry
  USES hkc_ptx_read)
# So that a test can have the linker put itself between this and the rewriter.
hkc_compile_apart(choice.cpp)
