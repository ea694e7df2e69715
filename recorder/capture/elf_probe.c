#include "recorder/capture/elf_probe.h"

#include <elf.h>

#include "formats/base/cursor.h"

enum {
    MOST_HEADERS = 256, /* of segments or sections that are looked at */
    MOST_NOTE_BYTES = 2048,
};

/* With the start of the file, which mostly holds all that is wanted. */
struct elf_file {
    struct sp_elf_source source;
    uint8_t start[2048];
    bool is_64_bit;
    Elf64_Ehdr header;
};

static bool read_bytes(const struct elf_file *file, uint64_t offset, void *bytes, size_t size)
{
    struct sp_bytes memory = file->source.memory;
    if (offset <= memory.size && size <= memory.size - offset) {
        memcpy(bytes, memory.data + offset, size);
        return true;
    }
    return pread(file->source.fd, bytes, size, (off_t)offset) == (ssize_t)size;
}

static bool read_header(struct sp_elf_source source, struct elf_file *file)
{
    file->source = source;
    if (!source.memory.data) {
        ssize_t got = pread(source.fd, file->start, sizeof file->start, 0);
        file->source.memory = (struct sp_bytes){file->start, got > 0 ? (size_t)got : 0};
    }
    if (!read_bytes(file, 0, &file->header, sizeof file->header) ||
        memcmp(file->header.e_ident, ELFMAG, SELFMAG) != 0)
        return false;
    file->is_64_bit = file->header.e_ident[EI_CLASS] == ELFCLASS64;
    if (!file->is_64_bit) {
        Elf32_Ehdr narrow;
        memcpy(&narrow, &file->header, sizeof narrow);
        file->header = (Elf64_Ehdr){.e_phoff = narrow.e_phoff,
                                    .e_phnum = narrow.e_phnum,
                                    .e_shoff = narrow.e_shoff,
                                    .e_shnum = narrow.e_shnum,
                                    .e_shstrndx = narrow.e_shstrndx};
    }
    return true;
}

static bool read_segment(const struct elf_file *file, unsigned index, Elf64_Phdr *segment)
{
    uint64_t table = file->header.e_phoff;
    Elf32_Phdr narrow;
    if (index >= SP_MIN(file->header.e_phnum, MOST_HEADERS))
        return false;
    if (file->is_64_bit)
        return read_bytes(file, table + index * sizeof *segment, segment, sizeof *segment);
    if (!read_bytes(file, table + index * sizeof narrow, &narrow, sizeof narrow))
        return false;
    *segment = (Elf64_Phdr){.p_type = narrow.p_type,
                            .p_offset = narrow.p_offset,
                            .p_filesz = narrow.p_filesz,
                            .p_align = narrow.p_align};
    return true;
}

static bool read_section(const struct elf_file *file, unsigned index, Elf64_Shdr *section)
{
    uint64_t table = file->header.e_shoff;
    Elf32_Shdr narrow;
    if (index >= SP_MIN(file->header.e_shnum, MOST_HEADERS))
        return false;
    if (file->is_64_bit)
        return read_bytes(file, table + index * sizeof *section, section, sizeof *section);
    if (!read_bytes(file, table + index * sizeof narrow, &narrow, sizeof narrow))
        return false;
    *section = (Elf64_Shdr){.sh_name = narrow.sh_name,
                            .sh_type = narrow.sh_type,
                            .sh_flags = narrow.sh_flags,
                            .sh_offset = narrow.sh_offset,
                            .sh_size = narrow.sh_size,
                            .sh_addralign = narrow.sh_addralign};
    return true;
}

static void find_in_notes(const struct elf_file *file, uint64_t offset, uint64_t size,
                          uint64_t alignment, struct sp_build_id *id)
{
    uint8_t notes[MOST_NOTE_BYTES];
    size = SP_MIN(size, sizeof notes);
    if (!read_bytes(file, offset, notes, size))
        return;
    size_t padding = alignment == 8 ? 7 : 3;
    for (struct sp_cursor cursor = sp_cursor_over(notes, size); !cursor.failed;) {
        uint32_t name_size = sp_cursor_u32(&cursor), data_size = sp_cursor_u32(&cursor);
        uint32_t type = sp_cursor_u32(&cursor);
        const uint8_t *name = sp_cursor_take(&cursor, name_size);
        sp_cursor_take(&cursor, -cursor.offset & padding);
        const uint8_t *data = sp_cursor_take(&cursor, data_size);
        if (name && data && type == NT_GNU_BUILD_ID && name_size == sizeof ELF_NOTE_GNU &&
            memcmp(name, ELF_NOTE_GNU, name_size) == 0 && data_size <= sizeof id->bytes) {
            memcpy(id->bytes, data, id->size = data_size);
            return;
        }
        sp_cursor_take(&cursor, -cursor.offset & padding);
    }
}

bool sp_elf_probe(struct sp_elf_source source, struct sp_build_id *id)
{
    struct elf_file file;
    id->size = 0;
    if (!read_header(source, &file))
        return false;
    Elf64_Phdr segment;
    for (unsigned i = 0; !id->size && read_segment(&file, i, &segment); i++) {
        if (segment.p_type == PT_NOTE)
            find_in_notes(&file, segment.p_offset, segment.p_filesz, segment.p_align, id);
    }
    /* Go's linker leaves the note out of the segments, and a dwz file has no segments. */
    Elf64_Shdr section;
    for (unsigned i = 0; !id->size && read_section(&file, i, &section); i++) {
        if (section.sh_type == SHT_NOTE)
            find_in_notes(&file, section.sh_offset, section.sh_size, section.sh_addralign, id);
    }
    return true;
}

void sp_elf_read_section(int fd, const char *name, size_t limit, struct sp_buffer *contents)
{
    struct elf_file file;
    Elf64_Shdr names, section;
    char found[32];
    size_t name_size = strlen(name) + 1;
    if (name_size > sizeof found || !read_header((struct sp_elf_source){.fd = fd}, &file) ||
        !read_section(&file, file.header.e_shstrndx, &names))
        return;
    for (unsigned i = 0; read_section(&file, i, &section); i++) {
        if (!read_bytes(&file, names.sh_offset + section.sh_name, found, name_size) ||
            memcmp(found, name, name_size) != 0 || section.sh_type == SHT_NOBITS ||
            section.sh_flags & SHF_COMPRESSED || section.sh_size > limit)
            continue;
        uint8_t *room = sp_buffer_room(contents, section.sh_size);
        if (room && read_bytes(&file, section.sh_offset, room, section.sh_size))
            contents->size += section.sh_size;
        return;
    }
}
