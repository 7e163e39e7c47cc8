hkc_library(hkc_audit USES hkc_base dep::cuda_headers)
target_compile_options(hkc_audit PRIVATE -O1)

# Only its headers. A toolkit from NVIDIA's run file keeps them apart.
find_path(HKC_CUPTI_INCLUDE cupti_activity.h HINTS ${HKC_CUDA_INCLUDE} ${HKC_CUDA_ROOT}/extras/CUPTI/include)
if(HKC_CUPTI_INCLUDE)
  target_include_directories(hkc_audit SYSTEM PUBLIC ${HKC_CUPTI_INCLUDE})
  target_compile_definitions(hkc_audit PRIVATE HKC_HAS_CUPTI_HEADERS)
else()
  hkc_leave_out("CUPTI's part of `hkc audit`" "${HKC_CUDA_ROOT} has no cupti_activity.h"
                "install the toolkit's CUPTI package, or set CUDA_HOME to a whole toolkit")
endif()
