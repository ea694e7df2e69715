#include "tests/fuzz/sections.h"

#include "tests/fuzz/support.h"

static struct sp_bytes take_section(struct sp_bytes *input)
{
    if (!input->size)
        return *input;
    const size_t separator_size = strlen(SP_FUZZ_SEPARATOR);
    const uint8_t *separator = memmem(input->data, input->size, SP_FUZZ_SEPARATOR, separator_size);
    struct sp_bytes section = *input;
    if (separator)
        section.size = (size_t)(separator - input->data);
    size_t taken = SP_MIN(input->size, section.size + separator_size);
    *input = (struct sp_bytes){input->data + taken, input->size - taken};
    return section;
}

static struct sp_bytes copy_of(struct sp_bytes bytes)
{
    if (!bytes.size)
        return (struct sp_bytes){0};
    uint8_t *copy = malloc(bytes.size);
    if (!copy)
        abort();
    memcpy(copy, bytes.data, bytes.size);
    return (struct sp_bytes){copy, bytes.size};
}

struct sp_elf_file *sp_fuzz_binary_create(struct sp_bytes input, const char *const *names,
                                          size_t count)
{
    struct sp_elf_file *binary = calloc(1, sizeof *binary);
    if (!binary)
        abort();
    binary->is_64_bit = true;
    const struct sp_elf_section text = {.name = ".text",
                                        .type = SHT_PROGBITS,
                                        .flags = SHF_EXECINSTR,
                                        .address = SP_FUZZ_CODE_START,
                                        .size = SP_FUZZ_CODE_SIZE};
    sp_fuzz_must(sp_vector_push(&binary->sections, text));
    for (size_t i = 0; i < count; i++) {
        struct sp_elf_section section = {.name = names[i], .type = SHT_PROGBITS};
        section.stored = copy_of(take_section(&input));
        section.size = section.stored.size;
        sp_fuzz_must(sp_vector_push(&binary->sections, section));
    }
    return binary;
}

void sp_fuzz_binary_destroy(struct sp_elf_file *binary)
{
    if (!binary)
        return;
    SP_FOR_EACH (section, &binary->sections)
        free((void *)section->stored.data);
    sp_elf_file_destroy(binary);
}

struct sp_module sp_fuzz_module_of(struct sp_elf_file *binary)
{
    return (struct sp_module){.info = {.name = "input", .path = "/input"},
                              .search = {.sysroot = "/dev/null"},
                              .key = "",
                              .binary = binary};
}
