/* The section of the functions that replace the allocator. sp-rec hides their symbols unless it is
 * to record the heap, so that other recordings leave a program's allocator alone. */
#pragma once

#define SP_HEAP_HOOK_SECTION "sp_heap_hooks"
