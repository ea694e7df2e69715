/* The recorder's own vdso, which is that of every 64-bit process on the machine. */
#pragma once

#include "recorder/capture/elf_probe.h"
#include "recorder/capture/outbox.h"

struct sp_vdso {
    struct sp_bytes image; /* empty if there is none */
    struct sp_build_id build_id;
};

void sp_vdso_find(struct sp_vdso *vdso);
/* Gives a "[vdso]" mapping its identity, unless it is another vdso than ours. */
void sp_vdso_identify(const struct sp_vdso *vdso, struct sp_map_record *map);
SP_MUST_CHECK struct sp_error *sp_vdso_save(const struct sp_vdso *vdso, struct sp_outbox *outbox);
