/* The input is an ELF file. The arguments of every function are read from samples all over its
 * code, whose registers and stack are full of addresses in that code. */
#include <stdio.h>
#include <unistd.h>

#include "analyze/values/reader.h"
#include "tests/fuzz/support.h"

enum {
    LOAD_ADDRESS = 0x400000,
    STACK_ADDRESS = 0x7000000,
    CODE_SIZE = 0x800,
    STACK_WORDS = 32,
};

static void check_argument(const struct sp_argument *argument)
{
    const struct sp_argument_field *field = &argument->planned->field;
    sp_fuzz_touch_string(field->name);
    sp_fuzz_touch_string(field->type);
    sp_fuzz_require(argument->value == sp_field_extend(field, argument->value),
                    "a value fits its type");
    const char *enumerator = sp_field_enumerator(field, argument->value);
    if (enumerator)
        sp_fuzz_touch_string(enumerator);
}

static void read_sample(const struct sp_address_space *space, struct sp_argument_reader *reader,
                        uint64_t offset)
{
    static struct sp_walk walk;
    uint64_t stack[STACK_WORDS];
    for (size_t i = 0; i < STACK_WORDS; i++)
        stack[i] = LOAD_ADDRESS + (7 * offset + i / 8) % CODE_SIZE;
    struct sp_sample_record sample = {.register_mask = (1 << (SP_X86_64_PC + 1)) - 1,
                                      .stack = {(const uint8_t *)stack, sizeof stack}};
    for (size_t i = 0; i < SP_X86_64_PC; i++)
        sample.registers[i] = STACK_ADDRESS + 8 * (i % 7);
    sample.registers[SP_X86_64_PC] = LOAD_ADDRESS + offset;

    SP_AUTO_VECTOR sp_arguments arguments = {0};
    sp_fuzz_must(sp_unwind(space, &sample, sp_argument_reader_begin(reader, space, &walk), &walk));
    sp_fuzz_must(sp_argument_reader_end(reader, 0, &arguments));
    SP_FOR_EACH (argument, &arguments)
        check_argument(argument);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    /* Nothing can be under this root, so no file that the input names is opened. */
    struct sp_binaries binaries = {.search.sysroot = "/dev/null"};
    /* A module needs a real path, which a memfd lacks. */
    char path[] = P_tmpdir "/spoolprof-fuzz.XXXXXX";
    SP_AUTO_CLOSE int fd = mkstemp(path);
    sp_fuzz_require(fd >= 0 && write(fd, data, size) == (ssize_t)size, "the input can be stored");
    struct sp_binary binary = {.mapping.path = path};
    SP_AUTO(sp_error_destroy)
    struct sp_error *refusal =
        sp_module_open_path(&binaries.search, binary.mapping.path, &binary.module);
    unlink(path);
    if (refusal)
        return 0;

    static struct sp_unwind_cache cache;
    memset(&cache, 0, sizeof cache);
    struct sp_process_snapshot process = {.arch = SP_ARCH_X86_64, .layout = 1};
    const struct sp_range code = {LOAD_ADDRESS, LOAD_ADDRESS + CODE_SIZE, 0, &binary};
    const struct sp_address_space space = {.process = &process, .cache = &cache};
    struct sp_planner *planner;
    struct sp_argument_reader *reader;
    sp_fuzz_must(sp_range_map_put(&process.mappings, code));
    sp_fuzz_must(sp_site_table_create(&binaries, &cache.table));
    sp_fuzz_must(sp_planner_create(".", &planner));
    sp_fuzz_must(sp_argument_reader_create(planner, &reader));
    for (uint64_t offset = 0; offset < CODE_SIZE; offset += 3)
        read_sample(&space, reader, offset);

    sp_argument_reader_destroy(reader);
    sp_planner_destroy(planner);
    sp_site_table_destroy(cache.table);
    sp_range_map_free(&process.mappings);
    sp_module_destroy(binary.module);
    return 0;
}
