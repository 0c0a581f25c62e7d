/* QEMU's virt machine starts at the bottom of its RAM, so the first part stands in for flash. */
MEMORY
{
  FLASH : ORIGIN = 0x80000000, LENGTH = 256K
  RAM   : ORIGIN = 0x80040000, LENGTH = 256K
}

REGION_ALIAS("REGION_TEXT", FLASH);
REGION_ALIAS("REGION_RODATA", FLASH);
REGION_ALIAS("REGION_DATA", RAM);
REGION_ALIAS("REGION_BSS", RAM);
REGION_ALIAS("REGION_HEAP", RAM);
REGION_ALIAS("REGION_STACK", RAM);

_max_hart_id = 3;
_hart_stack_size = 16K;
