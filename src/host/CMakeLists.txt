# The stop handler runs on the app's own threads, where not even operator new is safe.
hkc_stopped_library(hkc_host_process DIRS stopped/common stopped/inotify stopped/ipc stopped/memory
                    stopped/process stopped/self
                    USES hkc_history_hooks hkc_ids hkc_image_stopped)
hkc_stopped_library(hkc_host_stopped SCRATCH_HEAP DIRS stopped stopped/descriptors stopped/files stopped/kinds
                    stopped/identities stopped/sockets stopped/tree
                    USES hkc_host_process hkc_history_hooks)

hkc_library(hkc_host DIRS . records restart restart/kinds restart/rewind restart/tails suspension
            USES hkc_host_stopped hkc_history_offer hkc_history_options hkc_history_undo hkc_elf hkc_image
                 hkc_base ${CMAKE_DL_LIBS})
hkc_compile_apart(operator_new.cpp)
target_link_options(hkc_host INTERFACE LINKER:--undefined=hkc_replaces_operator_new)
