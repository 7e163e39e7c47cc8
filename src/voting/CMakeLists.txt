# What a supervisor, hkc-restart and the library all know of a vote.
hkc_library(hkc_voting USES hkc_base)
# The library's part.
hkc_library(hkc_voting_device DIRS device USES hkc_voting hkc_cuda)
