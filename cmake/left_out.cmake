# hkc_leave_out(PART WHY ADVICE): says that this build lacks a part of the product, and lists that in
# BUILD/left-out.txt. While the list is not empty, every `make` configures again, and pip installs nothing.
set(HKC_LEFT_OUT ${PROJECT_BINARY_DIR}/left-out.txt)
file(WRITE ${HKC_LEFT_OUT} "")

function(hkc_leave_out part why advice)
  set(line "This build of hkc lacks ${part}, because ${why}. To get it, ${advice}.")
  file(APPEND ${HKC_LEFT_OUT} "${line}\n")
  message(WARNING "${line}")
endfunction()
