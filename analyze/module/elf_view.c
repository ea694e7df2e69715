/* elfutils' handles on a module's call frame information. */
#include <errno.h>
#include <pthread.h>

#include "analyze/module/decompress.h"
#include "analyze/module/module_files.h"

struct sp_elf_view_storage {
    struct sp_buffer image;
};

static void start_libelf(void)
{
    elf_version(EV_CURRENT);
}

/* The headers were checked when the file was opened, so only memory can be short. */
static struct sp_error *view_bytes(const uint8_t *data, size_t size, struct sp_elf_view *view)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_libelf);
    errno = 0;
    view->elf = elf_memory((char *)data, size);
    return !view->elf && errno == ENOMEM ? sp_error_no_memory() : NULL;
}

struct sp_error *sp_module_view_binary(const struct sp_module *module, struct sp_elf_view *view)
{
    *view = (struct sp_elf_view){0};
    const struct sp_elf_file *binary = module->binary;
    return binary ? view_bytes(binary->bytes.data, binary->bytes.size, view) : NULL;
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

static struct sp_error *view_debug_frame(const struct sp_elf_file *file, struct sp_elf_view *view)
{
    SP_AUTO_SECTION_COPIES struct sp_section_copies copies = {0};
    struct sp_bytes contents;
    SP_TRY(
        sp_section_contents(file, sp_elf_file_section(file, ".debug_frame"), &copies, &contents));
    SP_TRY_ALLOC(view->storage = calloc(1, sizeof *view->storage));
    struct sp_buffer *image = &view->storage->image;
    build_image(file, contents, image);
    SP_TRY(sp_buffer_check(image));
    SP_TRY(view_bytes(image->data, image->size, view));
    view->dwarf = dwarf_begin_elf(view->elf, DWARF_C_READ, NULL);
    return !view->dwarf && errno == ENOMEM ? sp_error_no_memory() : NULL;
}

struct sp_error *sp_module_view_debug_frame(const struct sp_module *module,
                                            struct sp_elf_view *view)
{
    *view = (struct sp_elf_view){0};
    const struct sp_elf_file *file = sp_module_file_with(module, ".debug_frame");
    if (!file || !file->is_64_bit)
        return NULL;
    struct sp_error *error = view_debug_frame(file, view);
    if (error)
        sp_elf_view_close(view);
    return error;
}

void sp_elf_view_close(struct sp_elf_view *view)
{
    dwarf_end(view->dwarf);
    elf_end(view->elf);
    if (view->storage)
        sp_buffer_free(&view->storage->image);
    free(view->storage);
    *view = (struct sp_elf_view){0};
}
