#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "formats/kallsyms/kallsyms.h"

static void parse(const char *text, struct sp_kallsyms *table)
{
    sp_buffer_text(&table->text, text);
    assert_null(sp_kallsyms_parse(table));
}

static const char *name_at(const struct sp_kallsyms *table, uint64_t address)
{
    const struct sp_kernel_symbol *symbol = sp_kallsyms_find(table, address);
    return symbol ? symbol->name : "";
}

static void test_a_function_ends_at_the_next_symbol(void **state)
{
    (void)state;
    SP_AUTO_KALLSYMS struct sp_kallsyms table = {0};
    parse("ffffffffc0000100 t probe\t[driver]\n"
          "ffffffff81000000 T _text\n"
          "ffffffff81000000 t startup\n"
          "ffffffff81000100 T __memcpy\n"
          "ffffffff81000100 T memcpy\n"
          "ffffffff81000180 t $x\n"
          "ffffffff81000200 D table\n"
          "ffffffff81000300 W hook\n"
          "ffffffff81000400 T _etext\n",
          &table);
    assert_int_equal(table.text_address, 0xffffffff81000000);
    assert_int_equal(table.etext_address, 0xffffffff81000400);
    assert_string_equal(name_at(&table, 0xffffffff80ffffff), "");
    assert_string_equal(name_at(&table, 0xffffffff810000ff), "startup");
    assert_string_equal(name_at(&table, 0xffffffff810001ff), "memcpy");
    assert_string_equal(name_at(&table, 0xffffffff81000200), "");
    assert_string_equal(name_at(&table, 0xffffffff81000300), "hook");
    assert_string_equal(name_at(&table, 0xffffffff81000400), "");
    assert_string_equal(name_at(&table, 0xffffffffc0000110), "probe");
    assert_string_equal(name_at(&table, 0xffffffffc0001000), "");
}

static void test_hidden_and_malformed_lines_give_nothing(void **state)
{
    (void)state;
    SP_AUTO_KALLSYMS struct sp_kallsyms table = {0};
    parse("0000000000000000 T hidden\n\n1000\n1000 T\n1000 T \nxyz T name\n"
          "fffffffffffffffff T long\n1000 T unfinis",
          &table);
    assert_int_equal(table.symbols.count, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_function_ends_at_the_next_symbol),
        cmocka_unit_test(test_hidden_and_malformed_lines_give_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
