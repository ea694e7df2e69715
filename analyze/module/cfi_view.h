/* libdw's handle on call frame information. Threads must not share one, so each opens its own. */
#pragma once

#include <elfutils/libdw.h>

#include "analyze/dwarf/frames.h"
#include "analyze/elf/file.h"
#include "analyze/module/module.h"

struct sp_cfi_view {
    Dwarf_CFI *cfi; /* NULL if there is none, or it is past the limits of frame_limits.h */
    Elf *elf;
    Dwarf *dwarf;
    struct sp_buffer image;
};

/* Each takes a zeroed view, which must be closed also after an error. */
SP_MUST_CHECK struct sp_error *sp_cfi_view_eh_frame(const struct sp_module *module,
                                                    struct sp_cfi_view *view);
SP_MUST_CHECK struct sp_error *sp_cfi_view_debug_frame(const struct sp_module *module,
                                                       struct sp_cfi_view *view);
/* The .eh_frame of an ELF file that the caller has put in `view->image`. */
SP_MUST_CHECK struct sp_error *sp_cfi_view_image(struct sp_cfi_view *view);

void sp_cfi_view_close(struct sp_cfi_view *view);
#define SP_AUTO_CFI_VIEW __attribute__((cleanup(sp_cfi_view_close)))

/* Finds .eh_frame and its table, also in a file without section headers. */
struct sp_frames sp_eh_frames_of(const struct sp_elf_file *file);
