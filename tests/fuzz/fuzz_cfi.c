/* The input is the CFI instructions of one function. We check their limits, libdw parses them, and
 * we compile and run the rows, with their expressions, for both architectures. */
#include <elf.h>

#include "analyze/module/cfi_view.h"
#include "analyze/unwind/cfi.h"
#include "tests/fuzz/support.h"

enum {
    CODE_START = 0x1000,
    CODE_SIZE = 4,
    STACK_START = 0x7000,
    STACK_WORDS = 64,
};

#define SECTION_NAMES "\0.eh_frame"

struct image_start {
    Elf64_Ehdr header;
    Elf64_Shdr sections[3];
    char names[16];
    struct {
        uint32_t length, id;
        uint8_t version, augmentation, code_alignment, data_alignment, return_column;
        uint8_t instructions[3];
    } cie;
    struct {
        uint32_t length, distance_to_cie;
        uint64_t start, size;
    } fde;
};

static void make_image(const struct sp_architecture *architecture, struct sp_bytes instructions,
                       struct sp_buffer *image)
{
    const size_t frames = offsetof(struct image_start, cie);
    const uint8_t define_cfa = 0x0c, minus_eight = 0x78;
    const struct image_start start = {
        .header = {.e_ident = {0x7f, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                   .e_type = ET_DYN,
                   .e_machine = architecture->arch,
                   .e_version = EV_CURRENT,
                   .e_shoff = offsetof(struct image_start, sections),
                   .e_shentsize = sizeof(Elf64_Shdr),
                   .e_shnum = 3,
                   .e_shstrndx = 1},
        .sections = {[1] = {.sh_type = SHT_STRTAB,
                            .sh_offset = offsetof(struct image_start, names),
                            .sh_size = sizeof SECTION_NAMES},
                     [2] = {.sh_name = 1,
                            .sh_type = SHT_PROGBITS,
                            .sh_offset = frames,
                            .sh_size = sizeof start - frames + instructions.size}},
        .names = SECTION_NAMES,
        .cie = {sizeof start.cie - 4,
                0,
                1,
                0,
                1,
                minus_eight,
                architecture->return_column,
                {define_cfa, architecture->sp, 8}},
        .fde = {sizeof start.fde - 4 + instructions.size, sizeof start.cie + 4, CODE_START,
                CODE_SIZE},
    };
    sp_buffer_append(image, &start, sizeof start);
    sp_buffer_append(image, instructions.data, instructions.size);
    sp_fuzz_must(sp_buffer_check(image));
}

static void run_rule(const struct sp_rule *rule, const struct sp_architecture *architecture)
{
    uint64_t words[STACK_WORDS];
    for (size_t i = 0; i < STACK_WORDS; i++)
        words[i] = STACK_START + 16 * i;
    struct sp_machine machine = {.stack = {STACK_START, {(const uint8_t *)words, sizeof words}}};
    for (unsigned number = 0; number <= architecture->pc; number++)
        sp_register_set(&machine.registers, number, STACK_START + 4 * number);
    /* The second step starts from what the first one recovered. */
    for (int step = 0; step < 2; step++) {
        const struct sp_registers before = machine.registers;
        if (!sp_rule_run(rule, architecture, &machine))
            sp_fuzz_require(memcmp(&before, &machine.registers, sizeof before) == 0,
                            "a rule that fails changes no register");
    }
}

static void try_architecture(const struct sp_architecture *architecture, struct sp_bytes input)
{
    SP_AUTO_CFI_VIEW struct sp_cfi_view view = {0};
    SP_AUTO_ARENA struct sp_arena storage = {0};
    make_image(architecture, input, &view.image);
    sp_fuzz_must(sp_cfi_view_image(&view));
    sp_fuzz_require(view.cfi || input.size, "a function without instructions has CFI");
    for (uint64_t address = CODE_START; address < CODE_START + CODE_SIZE; address++) {
        struct sp_rule rule;
        sp_fuzz_must(sp_cfi_compile(view.cfi, address, architecture, &storage, &rule));
        if (rule.kind == SP_RULE_SIMPLE || rule.kind == SP_RULE_GENERAL)
            run_rule(&rule, architecture);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    try_architecture(&sp_x86_64, (struct sp_bytes){data, size});
    try_architecture(&sp_aarch64, (struct sp_bytes){data, size});
    return 0;
}
