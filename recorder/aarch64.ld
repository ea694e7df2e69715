/* Keeps sp-rec small on aarch64, where a page may have 64 KiB. RELRO must end on such a page, so all
 * that comes before it is padded to a multiple of 64 KiB in the file. This moves the constants to a
 * read-only segment behind the variables. Skipping whole pages makes the linker start a segment, and
 * takes no room in the file. */
SECTIONS
{
  . += 2 * CONSTANT(MAXPAGESIZE);
  .rodata : { *(.rodata .rodata.*) }
  . += 2 * CONSTANT(MAXPAGESIZE);
}
INSERT AFTER .data;
