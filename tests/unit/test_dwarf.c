#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "analyze/dwarf/die.h"
#include "analyze/dwarf/lines.h"

static void test_spans_agree_with_a_linear_search(void **state)
{
    static const size_t counts[] = {0, 1, 20, 500};
    unsigned seed = 1;
    (void)state;
    for (size_t round = 0; round < SP_COUNT_OF(counts); round++) {
        SP_AUTO_VECTOR sp_spans spans = {0};
        for (uint64_t value = 1; value <= counts[round]; value++) {
            uint64_t start = (uint64_t)(rand_r(&seed) % 3000) << 20;
            uint64_t size = (uint64_t)(rand_r(&seed) % 40) << 20;
            assert_null(sp_spans_add(&spans, start, start + size, value));
        }
        assert_null(sp_spans_sort(&spans));
        for (uint64_t address = 0; address < UINT64_C(3100) << 20; address += 1 << 20) {
            const struct sp_span *nearest = NULL, *lowest = NULL, *highest = NULL;
            SP_FOR_EACH (span, &spans) {
                if (address < span->start || address >= span->end)
                    continue;
                nearest = !nearest || span->start >= nearest->start ? span : nearest;
                lowest = !lowest || span->value < lowest->value ? span : lowest;
                highest = !highest || span->value > highest->value ? span : highest;
            }
            assert_ptr_equal(sp_spans_nearest(&spans, address), nearest);
            assert_ptr_equal(sp_spans_lowest(&spans, address), lowest);
            assert_ptr_equal(sp_spans_highest(&spans, address), highest);
        }
    }
}

static void test_paths_are_tidied(void **state)
{
    static const char *const cases[][2] = {
        {"/src/build/../lib/./a.c", "/src/lib/a.c"},
        {"./malloc/../sysdeps//x.h", "sysdeps/x.h"},
        {"a/../../b/../c", "../c"},
        {"/a/../b", "/b"},
        {"/bin/../lib/gcc/x.h", "/bin/../lib/gcc/x.h"},
        {"..a/.b", "..a/.b"},
    };
    (void)state;
    for (size_t i = 0; i < SP_COUNT_OF(cases); i++) {
        SP_AUTO_FREE char *path = strdup(cases[i][0]);
        sp_tidy_path(path);
        assert_string_equal(path, cases[i][1]);
    }
}

static void test_signed_numbers(void **state)
{
    struct sp_cursor cursor = sp_cursor_over("\x02\x7e\xff\x00\x80\x7f\x80", 7);
    (void)state;
    assert_int_equal(sp_read_sleb(&cursor), 2);
    assert_int_equal(sp_read_sleb(&cursor), -2);
    assert_int_equal(sp_read_sleb(&cursor), 127);
    assert_int_equal(sp_read_sleb(&cursor), -128);
    assert_int_equal(sp_read_sleb(&cursor), 0);
    assert_true(cursor.failed);
}

/* A file can point every entry at one long list. */
static void test_reading_one_list_over_and_over_is_cut_off(void **state)
{
    static const uint8_t abbrev[] = {1, DW_TAG_compile_unit, 0, DW_AT_ranges, DW_FORM_data1, 0, 0,
                                     0};
    static const uint8_t info[] = {9, 0, 0, 0, 4, 0, 0, 0, 0, 0, 8, 1, 0};
    SP_AUTO_BUFFER struct sp_buffer ranges = {0};
    for (int i = 0; i < 1000; i++)
        sp_buffer_append(&ranges, (const uint64_t[]){0x1000, 0x2000}, 16);
    sp_buffer_append(&ranges, (const uint64_t[]){0, 0}, 16);
    const struct sp_dwarf_sections sections = {.info = {info, sizeof info},
                                               .abbrev = {abbrev, sizeof abbrev},
                                               .ranges = {ranges.data, ranges.size}};
    SP_AUTO(sp_dwarf_destroy) struct sp_dwarf *dwarf = NULL;
    SP_AUTO_VECTOR sp_spans spans = {0};
    struct sp_die root;
    (void)state;
    assert_null(sp_dwarf_create(&sections, &dwarf));
    dwarf->code_end = UINT64_MAX;
    struct sp_unit *unit = sp_dwarf_unit_at(dwarf, 0);
    assert_null(sp_unit_load(unit));
    assert_true(sp_die_read(unit, unit->root_offset, &root));
    assert_null(sp_die_add_ranges(&root, 0, &spans));
    assert_int_equal(spans.count, 1000);
    assert_false(dwarf->damaged);
    for (int i = 0; i < 2000; i++) {
        spans.count = 0;
        assert_null(sp_die_add_ranges(&root, 0, &spans));
    }
    assert_int_equal(spans.count, 0);
    assert_true(dwarf->damaged);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_spans_agree_with_a_linear_search),
        cmocka_unit_test(test_paths_are_tidied),
        cmocka_unit_test(test_signed_numbers),
        cmocka_unit_test(test_reading_one_list_over_and_over_is_cut_off),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
