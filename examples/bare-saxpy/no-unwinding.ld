/* Nothing here unwinds, and the tables for it are an eighth of the file. */
SECTIONS { /DISCARD/ : { *(.eh_frame .eh_frame_hdr .gcc_except_table*) } } INSERT AFTER .text;
