#include "analyze/disassemble/instruction.h"
#include "tests/unit/support/check.h"

enum {
    ADDRESS = 0x1000
};

struct example {
    const char *bytes;
    size_t size;
    const char *text;
    enum sp_instruction_kind kind;
    uint64_t target, reference;
};

#define BYTES(string) string, sizeof(string) - 1

static void check_examples(enum sp_arch arch, const struct example *examples, size_t count)
{
    SP_AUTO(sp_instruction_printer_destroy) struct sp_instruction_printer *printer = NULL;
    REQUIRE_OK(sp_instruction_printer_create(arch, &printer));
    for (const struct example *example = examples; example < examples + count; example++) {
        struct sp_bytes code = {(const uint8_t *)example->bytes, example->size};
        struct sp_instruction instruction = sp_instruction_decode(arch, code, ADDRESS);
        char text[SP_INSTRUCTION_TEXT_SIZE];
        sp_instruction_print(printer, code, ADDRESS, text);
        assert_string_equal(text, example->text);
        assert_int_equal(instruction.length, example->size);
        assert_int_equal(instruction.kind, example->kind);
        assert_int_equal(instruction.has_target ? instruction.target : 0, example->target);
        assert_int_equal(instruction.has_reference ? instruction.reference : 0, example->reference);
    }
}

static void test_x86_64_reads_as_in_objdump(void **state)
{
    (void)state;
    static const struct example examples[] = {
        {BYTES("\x48\x89\xe5"), "mov %rsp,%rbp", SP_INSTRUCTION_PLAIN, 0, 0},
        {BYTES("\x83\x45\xfc\x01"), "addl $0x1,-0x4(%rbp)", SP_INSTRUCTION_PLAIN, 0, 0},
        {BYTES("\x0f\xb6\x04\x17"), "movzbl (%rdi,%rdx,1),%eax", SP_INSTRUCTION_PLAIN, 0, 0},
        {BYTES("\x48\x8d\x05\x10\0\0\0"), "lea 0x10(%rip),%rax", SP_INSTRUCTION_PLAIN, 0, 0x1017},
        {BYTES("\x62\xf1\x7d\x48\xfe\xc1"), "vpaddd %zmm1,%zmm0,%zmm0", SP_INSTRUCTION_PLAIN, 0, 0},
        {BYTES("\xe8\x10\0\0\0"), "call 0x1015", SP_INSTRUCTION_CALL, 0x1015, 0},
        {BYTES("\xff\xd0"), "call *%rax", SP_INSTRUCTION_CALL, 0, 0},
        {BYTES("\x75\xfe"), "jne 0x1000", SP_INSTRUCTION_CONDITIONAL_JUMP, 0x1000, 0},
        {BYTES("\xff\x25\x02\0\0\0"), "jmp *0x2(%rip)", SP_INSTRUCTION_JUMP, 0, 0x1008},
        {BYTES("\x0f\x1f\x00"), "nopl (%rax)", SP_INSTRUCTION_PLAIN, 0, 0},
        {BYTES("\xc3"), "ret", SP_INSTRUCTION_RETURN, 0, 0},
        {BYTES("\x0f\x0b"), "ud2", SP_INSTRUCTION_TRAP, 0, 0},
        {BYTES("\xe8"), "(bad)", SP_INSTRUCTION_INVALID, 0, 0},
    };
    check_examples(SP_ARCH_X86_64, examples, SP_COUNT_OF(examples));
}

static void test_aarch64_reads_as_in_objdump(void **state)
{
    (void)state;
    static const struct example examples[] = {
        {BYTES("\xfd\x03\x00\x91"), "mov x29, sp", SP_INSTRUCTION_PLAIN, 0, 0},
        {BYTES("\x3f\x23\x03\xd5"), "paciasp", SP_INSTRUCTION_PLAIN, 0, 0},
        {BYTES("\x00\x00\x00\xb0"), "adrp x0, 0x2000", SP_INSTRUCTION_PLAIN, 0, 0x2000},
        {BYTES("\xff\xff\xff\x97"), "bl 0xffc", SP_INSTRUCTION_CALL, 0xffc, 0},
        {BYTES("\x20\x00\x3f\xd6"), "blr x1", SP_INSTRUCTION_CALL, 0, 0},
        {BYTES("\x40\x00\x00\xb4"), "cbz x0, 0x1008", SP_INSTRUCTION_CONDITIONAL_JUMP, 0x1008, 0},
        {BYTES("\xc0\x03\x5f\xd6"), "ret", SP_INSTRUCTION_RETURN, 0, 0},
        {BYTES("\xff\xff\xff\xff"), ".inst 0xffffffff", SP_INSTRUCTION_PLAIN, 0, 0},
        {BYTES("\xc0"), "(bad)", SP_INSTRUCTION_INVALID, 0, 0},
    };
    check_examples(SP_ARCH_AARCH64, examples, SP_COUNT_OF(examples));
}

static void test_other_architectures_are_refused(void **state)
{
    (void)state;
    struct sp_instruction_printer *printer = NULL;
    REQUIRE_FAILURE(sp_instruction_printer_create(243, &printer), "ELF machine 243");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_x86_64_reads_as_in_objdump),
        cmocka_unit_test(test_aarch64_reads_as_in_objdump),
        cmocka_unit_test(test_other_architectures_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
