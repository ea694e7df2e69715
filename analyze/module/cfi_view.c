#include "analyze/module/cfi_view.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>

#include "analyze/dwarf/frame_limits.h"
#include "analyze/elf/decompress.h"
#include "analyze/module/module_files.h"

static void start_libelf(void)
{
    elf_version(EV_CURRENT);
}

static Elf *open_bytes(const uint8_t *data, size_t size)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_libelf);
    return elf_memory((char *)data, size);
}

struct sp_frames sp_eh_frames_of(const struct sp_elf_file *file)
{
    const struct sp_elf_section *header = sp_elf_file_section(file, ".eh_frame_hdr");
    const struct sp_elf_segment *segment = sp_elf_file_segment(file, PT_GNU_EH_FRAME);
    const struct sp_elf_section *entries = sp_elf_file_section(file, ".eh_frame");
    struct sp_frames frames = {.address_size = file->is_64_bit ? 8 : 4};
    if (header && entries)
        frames.eh_frame_hdr = (struct sp_frame_section){header->stored, header->address};
    else if (segment)
        frames.eh_frame_hdr = (struct sp_frame_section){segment->stored, segment->address};
    uint64_t address = sp_frames_table(&frames).eh_frame_address;
    if (entries)
        frames.eh_frame = (struct sp_frame_section){entries->stored, entries->address};
    else if (address)
        frames.eh_frame = (struct sp_frame_section){sp_elf_file_bytes_at(file, address), address};
    return frames;
}

struct image_section {
    const char *name;
    struct sp_frame_section contents;
};

/* An ELF file that has only these sections. */
static struct sp_error *build_image(const struct sp_elf_file *file,
                                    const struct image_section *sections, size_t count,
                                    struct sp_buffer *image)
{
    enum {
        NAME_SIZE = 16,
        FIRST_SECTION = 2 /* after the null one, and the names */
    };
    const Elf64_Ehdr header = {
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
        .e_type = ET_DYN,
        .e_machine = file->machine,
        .e_version = EV_CURRENT,
        .e_shoff = sizeof header,
        .e_ehsize = sizeof header,
        .e_shentsize = sizeof(Elf64_Shdr),
        .e_shnum = FIRST_SECTION + count,
        .e_shstrndx = 1,
    };
    const Elf64_Shdr names = {.sh_type = SHT_STRTAB,
                              .sh_offset = sizeof header + header.e_shnum * sizeof(Elf64_Shdr),
                              .sh_size = (1 + count) * NAME_SIZE};
    sp_buffer_append(image, &header, sizeof header);
    sp_buffer_append(image, &(Elf64_Shdr){0}, sizeof(Elf64_Shdr));
    sp_buffer_append(image, &names, sizeof names);
    uint64_t offset = names.sh_offset + names.sh_size;
    for (size_t i = 0; i < count; i++) {
        const Elf64_Shdr section = {.sh_name = (1 + i) * NAME_SIZE,
                                    .sh_type = SHT_PROGBITS,
                                    .sh_addr = sections[i].contents.address,
                                    .sh_offset = offset,
                                    .sh_size = sections[i].contents.bytes.size};
        sp_buffer_append(image, &section, sizeof section);
        offset += section.sh_size;
    }
    for (size_t i = 0; i <= count; i++) {
        char name[NAME_SIZE] = {0};
        snprintf(name, sizeof name, "%s", i ? sections[i - 1].name : "");
        sp_buffer_append(image, name, sizeof name);
    }
    for (size_t i = 0; i < count; i++)
        sp_buffer_append(image, sections[i].contents.bytes.data, sections[i].contents.bytes.size);
    return sp_buffer_check(image);
}

/* libdw overlooks a table that comes after .eh_frame. It then reads the entries in turn, and stops
 * at the terminator that BOLT leaves in their midst. */
static bool table_comes_last(const struct sp_elf_file *file, const struct sp_frames *frames)
{
    const struct sp_elf_section *table = sp_elf_file_section(file, ".eh_frame_hdr");
    const struct sp_elf_section *entries = sp_elf_file_section(file, ".eh_frame");
    return file->is_64_bit && table && entries && table > entries && sp_frames_table(frames).count;
}

/* libdw's error codes are private, so only errno tells a lack of memory from a lack of CFI. */
static struct sp_error *view_eh_frame(const struct sp_elf_file *file, struct sp_cfi_view *view)
{
    const struct sp_frames frames = sp_eh_frames_of(file);
    bool within;
    SP_TRY(sp_frames_check_limits(&frames, &frames.eh_frame, &within));
    if (!within || !frames.eh_frame.bytes.size)
        return NULL;
    struct sp_bytes bytes = file->bytes;
    if (!view->image.size && table_comes_last(file, &frames)) {
        const struct image_section sections[] = {{".eh_frame_hdr", frames.eh_frame_hdr},
                                                 {".eh_frame", frames.eh_frame}};
        SP_TRY(build_image(file, sections, SP_COUNT_OF(sections), &view->image));
        bytes = (struct sp_bytes){view->image.data, view->image.size};
    }
    errno = 0;
    view->elf = open_bytes(bytes.data, bytes.size);
    view->cfi = view->elf ? dwarf_getcfi_elf(view->elf) : NULL;
    return errno == ENOMEM ? sp_error_no_memory() : NULL;
}

struct sp_error *sp_cfi_view_eh_frame(const struct sp_module *module, struct sp_cfi_view *view)
{
    return module->binary ? view_eh_frame(module->binary, view) : NULL;
}

struct sp_error *sp_cfi_view_image(struct sp_cfi_view *view)
{
    SP_AUTO(sp_elf_file_destroy) struct sp_elf_file *file = NULL;
    SP_TRY(sp_elf_file_over((struct sp_bytes){view->image.data, view->image.size}, &file));
    return file ? view_eh_frame(file, view) : NULL;
}

struct sp_error *sp_cfi_view_debug_frame(const struct sp_module *module, struct sp_cfi_view *view)
{
    const struct sp_elf_file *file = sp_module_file_with(module, ".debug_frame");
    if (!file || !file->is_64_bit)
        return NULL;
    SP_AUTO_SECTION_COPIES struct sp_section_copies copies = {0};
    struct sp_frames frames = {.address_size = 8};
    bool within;
    SP_TRY(sp_section_contents(file, sp_elf_file_section(file, ".debug_frame"), &copies,
                               &frames.debug_frame.bytes));
    SP_TRY(sp_frames_check_limits(&frames, &frames.debug_frame, &within));
    if (!within)
        return NULL;
    /* Given the whole file, libdw would decompress every debug section, and could not undo zstd. */
    const struct image_section section = {".debug_frame", frames.debug_frame};
    SP_TRY(build_image(file, &section, 1, &view->image));
    errno = 0;
    view->elf = open_bytes(view->image.data, view->image.size);
    view->dwarf = view->elf ? dwarf_begin_elf(view->elf, DWARF_C_READ, NULL) : NULL;
    view->cfi = dwarf_getcfi(view->dwarf);
    return errno == ENOMEM ? sp_error_no_memory() : NULL;
}

void sp_cfi_view_close(struct sp_cfi_view *view)
{
    if (view->dwarf)
        dwarf_end(view->dwarf); /* which owns its CFI */
    else
        dwarf_cfi_end(view->cfi);
    elf_end(view->elf);
    sp_buffer_free(&view->image);
}
