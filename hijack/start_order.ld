/* Puts what every process runs at its start into few pages, since each page fault costs more than all the code
   that it brings in. A name that matches nothing does no harm, and one that is missing costs a fault.
   `perf record -e page-faults -c 1` shows those. */
SECTIONS {
  .text.start : {
    *(.text.startup .text.startup.* .text.exit .text.exit.*)
    *crtbeginS.o(.text) *libc_nonshared.a:*(.text) *libgcc.a:cpuinfo.o(.text .text.*)

    /* The hooks. */
    *(.text.*4Hook7prepare* .text.*9caller_at* .text.*7look_upEv .text._ZN3hkc3elf11next_symbol*)
    *(.text.access .text.clock_gettime .text.fstat .text.getpid .text.mprotect .text.realpath)
    *(.text.*8looks_up* .text.*11gets_status* .text.*8protects* .text.*13resolves_path* .text.*5givesI*)
    *(.text.*16may_concern_file* .text.*10read_clock* .text.*9app_clock* .text.*16read_with_offset*)
    *(.text.*12LoadedObject7holding* .text.*12LoadedObject5holds* .text.*12LoadedObject7replace*)
    *(.text.*12is_read_only* .text.*14ask_the_loader* .text.*_Function_handler*12LoadedObject*)

    /* Joining the job. */
    *(.text.*11join_parent* .text.*own_command* .text.*9prefix_of* .text.*12is_own_entry* .text.*8value_in*)
    *(.text.*17environment_entry* .text.*11moves_entry* .text.*13inherit_moves* .text.*12is_recording*)
    *(.text.*12load_repeats* .text.*14note_inherited* .text.*10note_start* .text.*8ExecHold*)
    *(.text._ZN3hkc3ids5adopt* .text._ZN3hkc3ids*7inherit* .text.*9numberingEv .text.*9Numbering4seen*)
    *(.text.*11write_pairs* .text.*9find_pair* .text.*10find_glibc* .text.*rseq_layout* .text.*17note_allowed_cpus*)
    *(.text.*8start_up* .text.*9shut_down* .text.*19follow_job_settings* .text.*8JobNotes2of* .text.*3sys7JobMark*)
    *(.text.*12claim_signal* .text.*13take_from_app* .text.*25follow_forks_and_restarts* .text.*11set_claimed*)
    *(.text.*9action_of* .text.*10set_action* .text.*19install_own_handler* .text.*19on_actions_restored*)
    *(.text.*4host7on_exec* .text.*22on_need_for_one_thread* .text.*12on_first_use* .text.*13on_invitation*)
    *(.text.*11JobSettings* .text._ZN3hkc4host*7installEi .text.*15in_forked_child*)
    *(.text.*18accept_invitations* .text.*17catch_stop_signal* .text.*23prepare_suspend_at_exit*)

    /* A forked child, which has to fault all code in again, up to its exec. */
    *(.text.*11note_launch* .text.*10note_child* .text.*11note_forked* .text.*18note_unseen_writer* .text.*6getpid*)
    *(.text.*16reset_after_fork* .text.*12forget_turns* .text.*24end_inherited_brief_step* .text.*12adopt_claims*)
    *(.text.*_in_children* .text.*_at_forks* .text.*11count_forks* .text.*15mark_own_thread* .text.*_apps_turn*)
    *(.text.*15leave_to_parent* .text.*7Channel5close* .text.*5OwnFd5reset* .text.*17set_member_thread* .text.close)
    *(.text.exec* .text._ZN3hkc6hijack*exec* .text._ZN3hkc6hijack*7Program* .text.*10with_lists* .text.*9loader_of*)
    *(.text.*lasting_stack* .text.*15needs_following* .text.*12preloads_hkc* .text.*17child_environment*)
    *(.text.*9ExecPause* .text.*_over_exec* .text.*14is_served_here* .text.*12job_settings* .text.*_claimsEv)
    *(.text.*15claimed_signals* .text.*27ignore_what_the_app_ignores* .text.*6driver8contains* .text.*9has_moves*)
    *(.text.*12follow_moves* .text.*3ids9real_path* .text.*3sys9read_proc*)

    /* The settings. */
    *libhkc_base.a:*(.text.*8Settings* .text.*settings* .text.*17setting_variables* .text.*15newest_snapshot*)
    *libhkc_base.a:*(.text.*[0-9]parse_* .text.*[0-9]take* .text.*4trim* .text.*10normalised* .text.*9is_one_of*)
    *libhkc_base.a:*(.text.*6is_off* .text.*11signal_name* .text.*12load_or_exit* .text.*13make_absolute*)
    *(.text._ZN3hkc8Settings* .text.*install_prefix* .text.*9arm_fault*)

    /* The standard library. */
    *(.text._Zn?m .text._ZdlPv* .text.__cxa_guard_* .text.*13constant_init* .text.*15system_categoryEv)
    *(.text._ZNSt7__cxx1112basic_stringIc* .text._ZNKSt7__cxx1112basic_stringIc* .text._ZNKSt17basic_string_viewIc*)
    *(.text._ZNSt10filesystem7__cxx114path* .text._ZNKSt10filesystem7__cxx114path* .text.*unique_ptrINSt10filesystem*)
    *(.text._ZNSt10filesystem12current_path* .text._ZNSt10filesystem8absolute* .text._ZNSt10filesystem9canonical*)
  }
} INSERT BEFORE .text;

/* These large tables would keep the small variables apart. */
SECTIONS {
  .bss.large (NOLOAD) : {
    *(.bss.*13written_pathsE .bss.*12written_keysE .bss.*15temporary_namesE .bss.*11descriptors*7entriesE)
    *(.bss.*9workspaceE .bss.*_placesE .bss.*12shared_filesE .bss.*8programsE .bss.*15renamed_entriesE)
  }
} INSERT AFTER .bss;
