/* Keeps every function of the checked library, whose objects are the only ones outside an archive. Of the archives,
   --gc-sections then keeps just what those functions can reach. */
SECTIONS {
  . = SIZEOF_HEADERS;
  .text : { KEEP(:*(.text .text.*)) *(.text .text.*) }
  . = ALIGN(4096);
  .data : { KEEP(:*(.data .data.*)) *(.data .data.*) }
  .tbss : { *(.tbss .tbss.*) }
  /* Constructors ran long before, and unwinding tables matter only after a throw. */
  /DISCARD/ : { *(.init_array* .fini_array* .ctors* .dtors* .eh_frame* .gcc_except_table*) }
}
