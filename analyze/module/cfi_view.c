#include "analyze/module/cfi_view.h"

#include <errno.h>
#include <pthread.h>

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

/* libdw's error codes are private, so only errno tells a lack of memory from a lack of CFI. */
static struct sp_error *view_eh_frame(const struct sp_elf_file *file, struct sp_cfi_view *view)
{
    const struct sp_frames frames = sp_eh_frames_of(file);
    bool within;
    SP_TRY(sp_frames_check_limits(&frames, &frames.eh_frame, &within));
    if (!within || !frames.eh_frame.bytes.size)
        return NULL;
    errno = 0;
    view->elf = open_bytes(file->bytes.data, file->bytes.size);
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

/* Given the whole file, libdw would decompress every debug section, and could not undo zstd. */
static void build_image(const struct sp_elf_file *file, struct sp_bytes debug_frame,
                        struct sp_buffer *image)
{
    static const char names[32] = "\0.shstrtab\0.debug_frame";
    const Elf64_Ehdr header = {
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
        .e_type = ET_DYN,
        .e_machine = file->machine,
        .e_version = EV_CURRENT,
        .e_shoff = sizeof header,
        .e_ehsize = sizeof header,
        .e_shentsize = sizeof(Elf64_Shdr),
        .e_shnum = 3,
        .e_shstrndx = 1,
    };
    const uint64_t names_offset = sizeof header + header.e_shnum * sizeof(Elf64_Shdr);
    const Elf64_Shdr sections[] = {
        {0},
        {.sh_name = 1, .sh_type = SHT_STRTAB, .sh_offset = names_offset, .sh_size = sizeof names},
        {.sh_name = sizeof "\0.shstrtab",
         .sh_type = SHT_PROGBITS,
         .sh_offset = names_offset + sizeof names,
         .sh_size = debug_frame.size},
    };
    sp_buffer_append(image, &header, sizeof header);
    sp_buffer_append(image, sections, sizeof sections);
    sp_buffer_append(image, names, sizeof names);
    sp_buffer_append(image, debug_frame.data, debug_frame.size);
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
    build_image(file, frames.debug_frame.bytes, &view->image);
    SP_TRY(sp_buffer_check(&view->image));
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
