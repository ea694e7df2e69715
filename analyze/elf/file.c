#include "analyze/elf/file.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "formats/base/cursor.h"
#include "formats/base/text.h"
#include "formats/spool/record.h"

struct header_table {
    uint64_t offset, entry_size, count;
};

/* Empty unless all of it is in the file. */
static struct sp_bytes file_part(const struct sp_elf_file *file, uint64_t offset, uint64_t size)
{
    if (offset > file->bytes.size || size > file->bytes.size - offset)
        return (struct sp_bytes){0};
    return (struct sp_bytes){file->bytes.data + offset, size};
}

static struct sp_cursor table_entry(const struct sp_elf_file *file,
                                    const struct header_table *table, uint64_t index)
{
    struct sp_cursor cursor = sp_cursor_over(file->bytes.data, file->bytes.size);
    sp_cursor_take(&cursor, table->offset);
    sp_cursor_take(&cursor, index * table->entry_size);
    return sp_cursor_slice(&cursor, table->entry_size);
}

static uint64_t read_word(const struct sp_elf_file *file, struct sp_cursor *cursor)
{
    return file->is_64_bit ? sp_cursor_u64(cursor) : sp_cursor_u32(cursor);
}

static struct sp_error *read_segments(struct sp_elf_file *file, const struct header_table *table)
{
    for (uint64_t i = 0; i < table->count; i++) {
        struct sp_cursor entry = table_entry(file, table, i);
        struct sp_elf_segment segment = {.type = sp_cursor_u32(&entry)};
        if (file->is_64_bit)
            segment.flags = sp_cursor_u32(&entry);
        segment.offset = read_word(file, &entry);
        segment.address = read_word(file, &entry);
        read_word(file, &entry);
        segment.stored = file_part(file, segment.offset, read_word(file, &entry));
        segment.memory_size = read_word(file, &entry);
        if (!file->is_64_bit)
            segment.flags = sp_cursor_u32(&entry);
        segment.alignment = read_word(file, &entry);
        if (entry.failed)
            break;
        SP_TRY(sp_vector_push(&file->segments, segment));
    }
    return NULL;
}

static bool read_section(const struct sp_elf_file *file, struct sp_cursor entry,
                         struct sp_bytes names, struct sp_elf_section *section)
{
    struct sp_cursor name = sp_cursor_over(names.data, names.size);
    sp_cursor_take(&name, sp_cursor_u32(&entry));
    *section = (struct sp_elf_section){.name = sp_cursor_string(&name)};
    section->type = sp_cursor_u32(&entry);
    section->flags = read_word(file, &entry);
    section->address = read_word(file, &entry);
    uint64_t offset = read_word(file, &entry);
    section->size = read_word(file, &entry);
    section->link = sp_cursor_u32(&entry);
    sp_cursor_take(&entry, sizeof(uint32_t));
    read_word(file, &entry);
    section->entry_size = read_word(file, &entry);
    if (section->type != SHT_NOBITS && section->type != SHT_NULL)
        section->stored = file_part(file, offset, section->size);
    return !entry.failed;
}

static struct sp_error *read_sections(struct sp_elf_file *file, const struct header_table *table,
                                      uint32_t names_index)
{
    const struct sp_bytes unnamed = {0};
    struct sp_elf_section first, names, section;
    if (!table->offset || !read_section(file, table_entry(file, table, 0), unnamed, &first))
        return NULL;
    /* Numbers too large for the file's header are kept in the first section's. */
    uint64_t count = table->count ? table->count : first.size;
    names_index = names_index == SHN_XINDEX ? first.link : names_index;
    read_section(file, table_entry(file, table, names_index), unnamed, &names);
    for (uint64_t i = 0; i < count; i++) {
        if (!read_section(file, table_entry(file, table, i), names.stored, &section))
            break;
        SP_TRY(sp_vector_push(&file->sections, section));
    }
    return NULL;
}

static void find_build_id(struct sp_elf_file *file, struct sp_bytes notes)
{
    struct sp_cursor cursor = sp_cursor_over(notes.data, notes.size);
    while (!file->build_id.size && sp_cursor_left(&cursor)) {
        uint64_t name_size = sp_cursor_u32(&cursor), size = sp_cursor_u32(&cursor);
        uint32_t type = sp_cursor_u32(&cursor);
        const uint8_t *name = sp_cursor_take(&cursor, (name_size + 3) & ~UINT64_C(3));
        const uint8_t *id = sp_cursor_take(&cursor, size);
        if (!cursor.failed && type == NT_GNU_BUILD_ID && name_size == 4 &&
            memcmp(name, "GNU", 4) == 0 && size <= SP_MAX_BUILD_ID_SIZE)
            file->build_id = (struct sp_bytes){id, size};
        sp_cursor_take(&cursor, -size & 3);
    }
}

static struct sp_error *read_headers(struct sp_elf_file *file)
{
    struct sp_cursor header = sp_cursor_over(file->bytes.data, file->bytes.size);
    struct header_table segments, sections;
    file->is_64_bit = file->bytes.data[EI_CLASS] == ELFCLASS64;
    sp_cursor_take(&header, EI_NIDENT);
    file->type = sp_cursor_u16(&header);
    file->machine = sp_cursor_u16(&header);
    sp_cursor_take(&header, sizeof(uint32_t));
    file->entry = read_word(file, &header);
    segments.offset = read_word(file, &header);
    sections.offset = read_word(file, &header);
    sp_cursor_take(&header, sizeof(uint32_t) + sizeof(uint16_t));
    segments.entry_size = sp_cursor_u16(&header);
    segments.count = sp_cursor_u16(&header);
    sections.entry_size = sp_cursor_u16(&header);
    sections.count = sp_cursor_u16(&header);
    SP_TRY(read_segments(file, &segments));
    SP_TRY(read_sections(file, &sections, sp_cursor_u16(&header)));
    SP_FOR_EACH (section, &file->sections)
        if (section->type == SHT_NOTE)
            find_build_id(file, section->stored);
    SP_FOR_EACH (segment, &file->segments)
        if (segment->type == PT_NOTE)
            find_build_id(file, segment->stored);
    return file->sections.count > 1 ? NULL : sp_elf_file_infer_sections(file);
}

struct sp_error *sp_elf_file_over(struct sp_bytes bytes, struct sp_elf_file **file)
{
    *file = NULL;
    if (bytes.size < sizeof(Elf64_Ehdr) || memcmp(bytes.data, ELFMAG, SELFMAG) != 0 ||
        bytes.data[EI_DATA] != ELFDATA2LSB ||
        (bytes.data[EI_CLASS] != ELFCLASS32 && bytes.data[EI_CLASS] != ELFCLASS64))
        return NULL;
    SP_AUTO(sp_elf_file_destroy) struct sp_elf_file *opened = calloc(1, sizeof *opened);
    SP_TRY_ALLOC(opened);
    opened->bytes = bytes;
    SP_TRY(read_headers(opened));
    *file = SP_TAKE(opened);
    return NULL;
}

struct sp_error *sp_elf_file_map(int fd, struct sp_elf_file **file)
{
    struct stat status;
    *file = NULL;
    if (fstat(fd, &status) != 0 || status.st_size <= 0)
        return NULL;
    size_t size = (size_t)status.st_size;
    void *data = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (data == MAP_FAILED)
        return errno == ENOMEM ? sp_error_no_memory() : NULL;
    struct sp_error *error = sp_elf_file_over((struct sp_bytes){data, size}, file);
    if (*file)
        (*file)->is_mapped = true;
    else
        munmap(data, size);
    return error;
}

void sp_elf_file_release(const struct sp_elf_file *file, struct sp_bytes part)
{
    if (!file->is_mapped)
        return;
    size_t into_page = (uintptr_t)part.data % (size_t)sysconf(_SC_PAGESIZE);
    madvise((void *)(part.data - into_page), part.size + into_page, MADV_DONTNEED);
}

void sp_elf_file_destroy(struct sp_elf_file *file)
{
    if (!file)
        return;
    if (file->is_mapped)
        munmap((void *)file->bytes.data, file->bytes.size);
    sp_vector_free(&file->sections);
    sp_vector_free(&file->segments);
    free(file);
}

const struct sp_elf_section *sp_elf_file_section(const struct sp_elf_file *file, const char *name)
{
    if (!file)
        return NULL;
    SP_FOR_EACH (section, &file->sections) {
        if (section->stored.size &&
            (strcmp(section->name, name) == 0 ||
             (sp_starts_with(section->name, ".zdebug") && !strcmp(section->name + 2, name + 1))))
            return section;
    }
    return NULL;
}

const struct sp_elf_section *sp_elf_file_section_of_type(const struct sp_elf_file *file,
                                                         uint32_t type)
{
    if (!file)
        return NULL;
    SP_FOR_EACH (section, &file->sections)
        if (section->type == type && section->stored.size)
            return section;
    return NULL;
}

const struct sp_elf_segment *sp_elf_file_segment(const struct sp_elf_file *file, uint32_t type)
{
    SP_FOR_EACH (segment, &file->segments)
        if (segment->type == type)
            return segment;
    return NULL;
}

struct sp_bytes sp_elf_file_bytes_at(const struct sp_elf_file *file, uint64_t address)
{
    SP_FOR_EACH (segment, &file->segments) {
        uint64_t inside = address - segment->address;
        if (segment->type == PT_LOAD && inside < segment->stored.size)
            return (struct sp_bytes){segment->stored.data + inside, segment->stored.size - inside};
    }
    return (struct sp_bytes){0};
}

bool sp_elf_file_has_code(const struct sp_elf_file *file)
{
    SP_FOR_EACH (section, &file->sections)
        if (section->type == SHT_NOBITS && strcmp(section->name, ".text") == 0)
            return false;
    SP_FOR_EACH (segment, &file->segments)
        if (segment->type == PT_LOAD && segment->flags & PF_X && segment->stored.size)
            return true;
    return false;
}

void sp_elf_file_code_extent(const struct sp_elf_file *file, uint64_t *start, uint64_t *end)
{
    *start = UINT64_MAX;
    *end = 0;
    SP_FOR_EACH (section, &file->sections) {
        if (section->flags & SHF_EXECINSTR && section->size) {
            *start = SP_MIN(*start, section->address);
            *end = SP_MAX(*end, section->address + section->size);
        }
    }
    if (*end)
        return;
    SP_FOR_EACH (segment, &file->segments) {
        if (segment->type == PT_LOAD && segment->flags & PF_X) {
            *start = SP_MIN(*start, SP_MAX(segment->address, 1));
            *end = SP_MAX(*end, segment->address + segment->memory_size);
        }
    }
}

uint64_t sp_elf_file_pointer_in(const struct sp_elf_file *file, struct sp_bytes bytes,
                                uint64_t address)
{
    struct sp_cursor stored = sp_cursor_at(bytes, 0);
    uint64_t value = sp_cursor_u64(&stored);
    if (value || stored.failed)
        return value;
    SP_FOR_EACH (section, &file->sections) {
        if (section->type != SHT_RELA)
            continue;
        for (struct sp_cursor entries = sp_cursor_at(section->stored, 0); !entries.failed;) {
            uint64_t place = sp_cursor_u64(&entries), info = sp_cursor_u64(&entries);
            uint64_t addend = sp_cursor_u64(&entries);
            if (place == address && !ELF64_R_SYM(info))
                return addend;
        }
    }
    return 0;
}
