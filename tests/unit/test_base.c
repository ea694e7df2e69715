#include "tests/unit/support/check.h"

#include "formats/base/arguments.h"
#include "formats/base/cursor.h"
#include "formats/base/interner.h"
#include "formats/base/map.h"
#include "formats/base/range_map.h"
#include "formats/base/text.h"

static void a_map_agrees_with_an_array(void **state)
{
    enum {
        KEYS = 300
    };
    uint64_t seed = 1, values[KEYS] = {0};
    SP_AUTO_MAP struct sp_map map = {0};
    (void)state;
    for (uint64_t step = 1; step < 20000; step++) {
        uint64_t key = seeded_random(&seed) % KEYS;
        values[key] = seeded_random(&seed) % 3 ? step : 0;
        if (values[key])
            REQUIRE_OK(sp_map_set(&map, key << 40, step));
        else
            sp_map_remove(&map, key << 40);
        key = seeded_random(&seed) % KEYS;
        const struct sp_map_entry *entry = sp_map_find(&map, key << 40);
        assert_int_equal(entry ? entry->value : 0, values[key]);
    }
    size_t visited = 0;
    SP_MAP_FOR_EACH (entry, &map) {
        assert_int_equal(entry->value, values[entry->key >> 40]);
        visited++;
    }
    assert_int_equal(visited, map.count);
}

static void overlapping_ranges_agree_with_an_array(void **state)
{
    enum {
        SPACE = 64
    };
    uint64_t seed = 2, offsets[SPACE] = {0};
    struct sp_range_map map = {0};
    (void)state;
    for (uint64_t step = 1; step < 500; step++) {
        uint64_t start = seeded_random(&seed) % SPACE;
        uint64_t end = start + seeded_random(&seed) % (SPACE - start + 1) / 2;
        REQUIRE_OK(sp_range_map_put(&map, (struct sp_range){start, end, step * 1000, NULL}));
        for (uint64_t address = start; address < end; address++)
            offsets[address] = step * 1000 + address - start;
        for (uint64_t address = 0; address < SPACE; address++) {
            const struct sp_range *range = sp_range_map_find(&map, address);
            assert_int_equal(range ? range->offset + address - range->start : 0, offsets[address]);
        }
    }
    sp_range_map_free(&map);
}

static void an_interner_numbers_by_first_appearance(void **state)
{
    SP_AUTO_INTERNER struct sp_interner interner = {0};
    (void)state;
    for (uint32_t i = 0, number; i < 3000; i++) {
        uint32_t key = i % 1000;
        REQUIRE_OK(sp_intern(&interner, &key, sizeof key, &number));
        assert_int_equal(number, key);
    }
    assert_false(sp_interner_find(&interner, "", 0, &(uint32_t){0}));
}

static void a_cursor_stops_at_the_read_that_failed(void **state)
{
    struct sp_cursor cursor = sp_cursor_over("\xac\x02hi\0abc", 8);
    (void)state;
    assert_int_equal(sp_cursor_varint(&cursor), 300);
    assert_string_equal(sp_cursor_string(&cursor), "hi");
    assert_int_equal(sp_cursor_u32(&cursor), 0);
    assert_int_equal(sp_cursor_u8(&cursor), 0);
    REQUIRE_FAILURE(sp_cursor_check(&cursor, "it"), "at byte 5");
}

static void text_becomes_valid_and_harmless(void **state)
{
    SP_AUTO_BUFFER struct sp_buffer text = {0};
    (void)state;
    sp_append_utf8(&text, "caf\xc3\xa9\xff\xed\xa0\x80\xc0\xaf\n");
    sp_append_printable(&text, "\033[2J\xc2\x9b");
    assert_string_equal(sp_buffer_string(&text),
                        "caf\xc3\xa9\\xff\\xed\\xa0\\x80\\xc0\\xaf\n\\x1b[2J\\xc2\\x9b");
}

static void numbers_are_checked(void **state)
{
    uint64_t value;
    (void)state;
    REQUIRE_OK(sp_parse_size("-s", "32K", 0, 65528, &value));
    assert_int_equal(value, 32768);
    REQUIRE_OK(sp_parse_seconds("-d", "0.25", &value));
    assert_int_equal(value, 250000000);
    REQUIRE_FAILURE(sp_parse_count("-F", "-1", 1, 9, &value),
                    "-F takes a whole number from 1 to 9");
    REQUIRE_FAILURE(sp_parse_size("-s", "99999999999999G", 0, UINT64_MAX, &value), "-s takes");
    REQUIRE_FAILURE(sp_parse_seconds("-d", "nan", &value), "takes seconds");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_map_agrees_with_an_array),
        cmocka_unit_test(overlapping_ranges_agree_with_an_array),
        cmocka_unit_test(an_interner_numbers_by_first_appearance),
        cmocka_unit_test(a_cursor_stops_at_the_read_that_failed),
        cmocka_unit_test(text_becomes_valid_and_harmless),
        cmocka_unit_test(numbers_are_checked),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
