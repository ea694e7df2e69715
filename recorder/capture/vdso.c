#include "recorder/capture/vdso.h"

#include <elf.h>
#include <sys/auxv.h>

#include "formats/base/interner.h"

void sp_vdso_find(struct sp_vdso *vdso)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
    *vdso = (struct sp_vdso){0};
    if (!header || header->e_ident[EI_CLASS] != ELFCLASS64)
        return;
    /* The kernel maps the whole file, and the section headers are its end. */
    size_t size = header->e_shoff + (size_t)header->e_shnum * header->e_shentsize;
    vdso->image = (struct sp_bytes){(const uint8_t *)header, size};
    sp_elf_probe((struct sp_elf_source){.fd = -1, .memory = vdso->image}, &vdso->build_id);
}

static struct sp_file_identity identity_of(const struct sp_vdso *vdso)
{
    if (vdso->build_id.size)
        return (struct sp_file_identity){.build_id = sp_build_id_bytes(&vdso->build_id)};
    /* A hash keeps the vdsos of two kernels apart. */
    return (struct sp_file_identity){.size = vdso->image.size,
                                     .inode = sp_hash(vdso->image.data, vdso->image.size)};
}

void sp_vdso_identify(const struct sp_vdso *vdso, struct sp_map_record *map)
{
    bool is_32_bit = map->start <= UINT32_MAX;
    if (vdso->image.size && !is_32_bit)
        map->file = identity_of(vdso);
}

struct sp_error *sp_vdso_save(const struct sp_vdso *vdso, struct sp_outbox *outbox)
{
    if (!vdso->image.size)
        return NULL;
    struct sp_file_identity identity = identity_of(vdso);
    struct sp_key key = sp_file_key(&identity);
    struct sp_file_record file = {.role = SP_FILE_BINARY,
                                  .name = key.text,
                                  .total_size = vdso->image.size,
                                  .data = vdso->image};
    return sp_outbox_add(outbox, (struct sp_record){.type = SP_RECORD_FILE, .file = file});
}
