#include "recorder/capture/python_finder.h"

#include <elf.h>

#include "formats/base/text.h"
#include "recorder/capture/mapped_file.h"
#include "recorder/target/proc.h"

enum {
    LARGEST_TABLE = 16 << 20,
};

/* What the loader has added to the addresses in the file. */
static uint64_t load_bias(int fd, const struct sp_range *mapping)
{
    Elf64_Ehdr header = {0};
    Elf64_Phdr segment;
    if (pread(fd, &header, sizeof header, 0) != sizeof header)
        return 0;
    for (unsigned i = 0; i < header.e_phnum; i++) {
        off_t offset = (off_t)(header.e_phoff + i * sizeof segment);
        if (pread(fd, &segment, sizeof segment, offset) == sizeof segment &&
            segment.p_type == PT_LOAD && segment.p_flags & PF_X &&
            mapping->offset < segment.p_offset + segment.p_filesz)
            return mapping->start - mapping->offset + segment.p_offset - segment.p_vaddr;
    }
    return 0;
}

static void take_symbols(int fd, uint64_t bias, struct sp_python_symbols *symbols)
{
    SP_AUTO_BUFFER struct sp_buffer table = {0};
    SP_AUTO_BUFFER struct sp_buffer names = {0};
    sp_elf_read_section(fd, ".dynsym", LARGEST_TABLE, &table);
    sp_elf_read_section(fd, ".dynstr", LARGEST_TABLE, &names);
    for (size_t i = 0; i < table.size / sizeof(Elf64_Sym); i++) {
        const Elf64_Sym *symbol = (const Elf64_Sym *)table.data + i;
        struct sp_cursor at =
            sp_cursor_at((struct sp_bytes){names.data, names.size}, symbol->st_name);
        const char *name = sp_cursor_string(&at);
        uint64_t *address = NULL;
        if (strcmp(name, "Py_Version") == 0)
            address = &symbols->version;
        else if (strcmp(name, "_PyRuntime") == 0)
            address = &symbols->runtime;
        else if (strcmp(name, "PyCode_Type") == 0)
            address = &symbols->code_type;
        /* The first holds: a program may have its own copy of a library's variable. */
        if (address && !*address && symbol->st_shndx != SHN_UNDEF)
            *address = bias + symbol->st_value;
    }
}

bool sp_python_find_symbols(const struct sp_tracked_process *process, uint32_t tid,
                            struct sp_python_symbols *symbols)
{
    *symbols = (struct sp_python_symbols){0};
    SP_FOR_EACH (mapping, &process->mappings.ranges) {
        const struct sp_tracked_file *mapped = mapping->value;
        const char *name = sp_base_name(mapped->path);
        /* The lowest is mostly the program, which may have an interpreter under any name. */
        if (mapping != process->mappings.ranges.items && !sp_starts_with(name, "python") &&
            !sp_starts_with(name, "libpython"))
            continue;
        const struct sp_map_record map = {.start = mapping->start,
                                          .size = mapping->end - mapping->start,
                                          .offset = mapping->offset,
                                          .path = mapped->path,
                                          .file = mapped->identity};
        struct sp_mapped_file file;
        if (!sp_mapped_file_open(tid, &map, &file))
            continue;
        take_symbols(file.fd, load_bias(file.fd, mapping), symbols);
        close(file.fd);
    }
    return symbols->code_type && symbols->runtime;
}

uint32_t sp_python_own_tid(uint32_t pid, uint32_t tid)
{
    SP_AUTO_BUFFER struct sp_buffer buffer = {0};
    char *status = sp_proc_read(pid, tid, "status", &buffer);
    char *rest = status ? strstr(status, "\nNSpid:") : NULL;
    if (!rest)
        return tid;
    for (rest += strlen("\nNSpid:"); *rest == '\t';)
        tid = (uint32_t)strtoul(rest + 1, &rest, 10);
    return tid;
}
