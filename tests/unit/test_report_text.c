#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "formats/base/text.h"
#include "formats/export/escape.h"
#include "formats/export/json_writer.h"
#include "formats/export/quantity.h"
#include "formats/export/shorten.h"

static void check_shortened(sp_shortener *shorten, const char *text, size_t width,
                            const char *expected)
{
    SP_AUTO_BUFFER struct sp_buffer out = {0};
    shorten(&out, text, width, "…");
    assert_string_equal(sp_buffer_string(&out), expected);
}

static void a_name_loses_its_least_telling_parts_first(void **state)
{
    (void)state;
    const char *name = "std::vector<std::pair<int, long>, Pool<int> >::push_back";
    check_shortened(sp_shorten_function, name, 56, name);
    check_shortened(sp_shorten_function, name, 50,
                    "std::vector<std::pair<…>, Pool<…> >::push_back");
    check_shortened(sp_shorten_function, name, 30, "std::vector<…>::push_back");
    check_shortened(sp_shorten_function, name, 24, "…::vector<…>::push_back");
    check_shortened(sp_shorten_function, name, 12, "…::push_back");
    check_shortened(sp_shorten_function, name, 10, "push_back");
    check_shortened(sp_shorten_function, "libsomething.so+0x1234", 16, "libsome…o+0x1234");
}

static void operators_and_rust_traits_are_no_templates(void **state)
{
    (void)state;
    check_shortened(sp_shorten_function, "Box<unsigned long>::operator<< <signed char>", 25,
                    "Box<…>::operator<< <…>");
    check_shortened(sp_shorten_function, "Box<unsigned long>::operator->", 20,
                    "Box<…>::operator->");
    check_shortened(sp_shorten_function, "<Vec<alloc::String> as Drop>::drop::<usize>", 30,
                    "<Vec<…> as Drop>::drop::<…>");
    check_shortened(sp_shorten_function, "load.<locals>.<lambda>", 20, "load.<loc…>.<lambda>");
}

static void paths_keep_their_end_and_text_its_start(void **state)
{
    (void)state;
    check_shortened(sp_shorten_path, "/home/build/src/main.c", 15, "…/src/main.c");
    check_shortened(sp_shorten_text, "日本語の名前", 6, "日本…");
}

static void every_width_is_kept_to(void **state)
{
    (void)state;
    static const char *const names[] = {
        "a::b<c<d<e<f<g<h>>>>>>::(anonymous namespace)::i",
        "<<<<<<<<<<<<",
        ">>>>>>::::::<",
        "日本語::名前<値>::とても長い関数の名前",
        "operator<",
        "/a/b/c/d/e/f/g",
        "",
    };
    sp_shortener *const shorteners[] = {sp_shorten_function, sp_shorten_path, sp_shorten_text};
    for (size_t i = 0; i < SP_COUNT_OF(names) * SP_COUNT_OF(shorteners); i++) {
        for (size_t width = 0; width < 50; width++) {
            SP_AUTO_BUFFER struct sp_buffer out = {0};
            shorteners[i % 3](&out, names[i / 3], width, "..");
            assert_in_range(sp_text_width(sp_buffer_string(&out)), 0, width);
            assert_true(sp_is_utf8(sp_buffer_string(&out)));
        }
    }
}

static void check_escaped(void (*append)(struct sp_buffer *, const char *, size_t),
                          const char *text, const char *expected)
{
    SP_AUTO_BUFFER struct sp_buffer out = {0};
    append(&out, text, strlen(text));
    assert_string_equal(sp_buffer_string(&out), expected);
}

static void names_stay_text(void **state)
{
    (void)state;
    check_escaped(sp_append_terminal_text, "é\033[2J\n\xff\xc2\x9b",
                  "é\\x1b[2J\\x0a\\xff\\xc2\\x9b");
    check_escaped(sp_append_json_text, "\"\\\n\xff\x7f", "\"\\\"\\\\\\n\\\\xff\\u007F\"");
    check_escaped(sp_append_csv_field, "=1+1", "'=1+1");
    check_escaped(sp_append_csv_field, "\t@a", "\"'\t@a\"");
    check_escaped(sp_append_csv_field, "a;=b", "\"a;=b\"");
    check_escaped(sp_append_csv_field, "a\"\n\033", "\"a\"\"\n\\x1b\"");
    check_escaped(sp_append_csv_field, "a-b", "a-b");
}

static void quantities_have_their_units(void **state)
{
    (void)state;
    assert_string_equal(sp_quantity(SP_MEASURE_TIME, 1234567890).text, "1,234.6 ms");
    assert_string_equal(sp_quantity(SP_MEASURE_TIME, 12000).text, "0.012 ms");
    assert_string_equal(sp_quantity(SP_MEASURE_DURATION, 1500).text, "1.50 us");
    assert_string_equal(sp_quantity(SP_MEASURE_BYTES, 1023).text, "1,023 B");
    assert_string_equal(sp_quantity(SP_MEASURE_BYTES, 30 << 20).text, "30.0 MiB");
    assert_string_equal(sp_signed_quantity(SP_MEASURE_COUNT, -1000000).text, "-1,000,000");
    assert_string_equal(sp_signed_quantity(SP_MEASURE_PERCENT, 2.5).text, "+2.5%");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_name_loses_its_least_telling_parts_first),
        cmocka_unit_test(operators_and_rust_traits_are_no_templates),
        cmocka_unit_test(paths_keep_their_end_and_text_its_start),
        cmocka_unit_test(every_width_is_kept_to),
        cmocka_unit_test(names_stay_text),
        cmocka_unit_test(quantities_have_their_units),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
