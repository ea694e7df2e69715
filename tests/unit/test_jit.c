#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "analyze/module/cfi_view.h"
#include "analyze/module/jit.h"
#include "formats/jit/layout.h"
#include "formats/jit/names.h"
#include "formats/jit/symbols.h"
#include "recorder/capture/jit_filter.h"

#define PUT(buffer, type, ...)                                                                     \
    sp_buffer_append(buffer, (type[]){__VA_ARGS__}, sizeof((type[]){__VA_ARGS__}))
#define MACHINE_CODE "secret constant"

SP_DEFINE_AUTO(struct sp_jit, sp_jit_destroy)

static struct sp_bytes text_bytes(const char *text)
{
    return (struct sp_bytes){(const uint8_t *)text, strlen(text)};
}

static struct sp_jit *open_file(enum sp_file_role role, struct sp_bytes contents)
{
    SP_AUTO(sp_attachments_destroy) struct sp_attachments *attachments = NULL;
    struct sp_jit *jit = NULL;
    assert_null(sp_attachments_create(&attachments));
    assert_null(sp_attachments_add(
        attachments, &(struct sp_file_record){.role = role, .name = "7-100", .data = contents}));
    assert_null(sp_jit_open(attachments, 7, 200, SP_ARCH_X86_64, &jit));
    assert_null(jit);
    assert_null(sp_jit_open(attachments, 7, 100, SP_ARCH_X86_64, &jit));
    return jit;
}

static const char *name_at(const struct sp_jit *jit, uint64_t address, uint64_t time_ns)
{
    const struct sp_jit_code *code = sp_jit_find(jit, address, time_ns);
    return code ? code->name : "";
}

static void reads_perf_maps_of_each_runtime(void **state)
{
    (void)state;
    SP_AUTO(sp_jit_destroy)
    struct sp_jit *jit = open_file(SP_FILE_PERF_MAP,
                                   text_bytes("1000 10 JS:*leaf a.js:1:2\n"
                                              "0x0000000000002000 0x20 void A.b(int, int)\r\n"
                                              "not an entry\n3000 0 empty\n3000 10\n-1 5 negative\n"
                                              "ffffffffffffffff 10 wraps\n4000 10 unfinish"));
    assert_string_equal(name_at(jit, 0x100f, 0), "JS:*leaf a.js:1:2");
    assert_string_equal(name_at(jit, 0x2000, 0), "void A.b(int, int)");
    const uint64_t nameless[] = {0, 0xfff, 0x1010, 0x3000, 0x4000, UINT64_MAX};
    for (size_t i = 0; i < SP_COUNT_OF(nameless); i++)
        assert_string_equal(name_at(jit, nameless[i], 0), "");
}

static void tells_reused_addresses_apart_by_time(void **state)
{
    (void)state;
    SP_AUTO(sp_jit_destroy)
    struct sp_jit *jit = open_file(
        SP_FILE_PERF_MAP, text_bytes("1000 100 old\n# after 500\n1080 10 new\n2000 10 late\n"));
    assert_string_equal(name_at(jit, 0x1080, 499), "old");
    assert_string_equal(name_at(jit, 0x1080, 500), "new");
    assert_string_equal(name_at(jit, 0x2000, 1), "late");
}

static void finds_the_last_of_many_overlapping_entries(void **state)
{
    (void)state;
    SP_AUTO_BUFFER struct sp_buffer map = {0};
    int owners[4400];
    memset(owners, -1, sizeof owners);
    unsigned seed = 1;
    for (int i = 0; i < 300; i++) {
        int start = rand_r(&seed) % 4000, size = 1 + rand_r(&seed) % (i % 20 ? 16 : 400);
        sp_buffer_printf(&map, "%x %x f\n", start, size);
        for (int address = start; address < start + size; address++)
            owners[address] = i;
    }
    SP_AUTO(sp_jit_destroy)
    struct sp_jit *jit = open_file(SP_FILE_PERF_MAP, (struct sp_bytes){map.data, map.size});
    for (size_t address = 0; address < SP_COUNT_OF(owners); address++) {
        const struct sp_jit_code *code = sp_jit_find(jit, address, 0);
        assert_int_equal(code ? (int)code->number : -1, owners[address]);
    }
}

static void put_record(struct sp_buffer *dump, uint32_t type, uint64_t time_ns,
                       struct sp_buffer *body)
{
    PUT(dump, uint32_t, type, SP_JITDUMP_PREFIX_SIZE + body->size);
    PUT(dump, uint64_t, time_ns);
    sp_buffer_append(dump, body->data, body->size);
    body->size = 0;
}

/* One function of 16 bytes, at 0x1000 from time 10 and at 0x2000 from time 20, then another. */
static void make_jitdump(struct sp_buffer *dump, bool like_v8)
{
    SP_AUTO_BUFFER struct sp_buffer body = {0};
    uint64_t lines_at = like_v8 ? 0x1040 : 0x1000;
    PUT(dump, uint32_t, SP_JITDUMP_MAGIC, 1, 40, 62, like_v8 ? 0xdeadbeef : 0, 7, 0, 0, 0, 0);
    PUT(&body, uint64_t, 0x1000, 2, lines_at, 3);
    sp_buffer_append(&body, "a.js", 5);
    PUT(&body, uint64_t, lines_at + 8, 4);
    sp_buffer_append(&body, "\xff", 2);
    put_record(dump, SP_JITDUMP_LINES, 10, &body);

    /* A CIE with the CFA at rsp + 8, and an FDE that makes it rsp + 16 after 4 bytes. */
    PUT(&body, uint64_t, 48, 4, 48);
    PUT(&body, uint8_t, 20, 0, 0, 0, 0, 0, 0, 0, 1, 'z', 'R', 0, 1, 0x78, 16, 1, 0x1b, 0x0c, 7, 8,
        0x90, 1, 0, 0);
    PUT(&body, int32_t, 16, 28, -48, 16, 0x100e4400, 0);
    put_record(dump, SP_JITDUMP_UNWINDING, 10, &body);

    PUT(&body, uint64_t, 7, 0x1000, 0x1000, 16, 1);
    sp_buffer_append(&body, "first\0" MACHINE_CODE, 6 + 16);
    put_record(dump, SP_JITDUMP_LOAD, 10, &body);
    put_record(dump, 99, 15, &body);
    PUT(&body, uint64_t, 7, 0x2000, 0x1000, 0x2000, 16, 1);
    put_record(dump, SP_JITDUMP_MOVE, 20, &body);
    PUT(&body, uint64_t, 7, 0x1000, 0x1000, 16, 2);
    sp_buffer_append(&body, "RegExp:^pin$\0" MACHINE_CODE, 13 + 16);
    put_record(dump, SP_JITDUMP_LOAD, 30, &body);
}

static void expect_line(const struct sp_jit *jit, uint64_t address, uint64_t time_ns, uint32_t want)
{
    const char *file;
    uint32_t line;
    sp_jit_source_line(sp_jit_find(jit, address, time_ns), address, &file, &line);
    assert_int_equal(line, want);
    assert_string_equal(file ? file : "", want ? "a.js" : "");
}

static void reads_loads_moves_and_lines(void **state)
{
    (void)state;
    for (int like_v8 = 0; like_v8 < 2; like_v8++) {
        SP_AUTO_BUFFER struct sp_buffer dump = {0};
        make_jitdump(&dump, like_v8);
        SP_AUTO(sp_jit_destroy)
        struct sp_jit *jit = open_file(SP_FILE_JITDUMP, (struct sp_bytes){dump.data, dump.size});
        assert_string_equal(name_at(jit, 0x1000, 29), "first");
        assert_string_equal(name_at(jit, 0x1000, 30), "RegExp:^pin$");
        assert_string_equal(name_at(jit, 0x200f, 30), "first");
        expect_line(jit, 0x1007, 10, 3);
        expect_line(jit, 0x1008, 10, 4);
        expect_line(jit, 0x2008, 20, 4);
        expect_line(jit, 0x1008, 30, 0);
    }
}

static void repairs_the_script_names_that_node_20_has_freed(void **state)
{
    (void)state;
    static const char own[] = "\xa1\xd8,\x06\0\0\0\0\x02\xdb\x07Ik\xe5<\xbcsrc/main.js",
                      other[] = "\xa1\xd8,\x06\0\0\0\0\x02\xdb\x07Ik\xe5<\xbclib/util.js",
                      name[] = "JS:*get x /srv/my service/src/main.js:1:14";
    SP_AUTO_BUFFER struct sp_buffer dump = {0};
    SP_AUTO_BUFFER struct sp_buffer body = {0};
    PUT(&dump, uint32_t, SP_JITDUMP_MAGIC, 1, 40, 62, 0xdeadbeef, 7, 0, 0, 0, 0);
    PUT(&body, uint64_t, 0x1000, 3);
    for (uint64_t i = 0; i < 3; i++) {
        PUT(&body, uint64_t, 0x1040 + 4 * i, 10 + i);
        sp_buffer_append(&body, i == 1 ? other : own, sizeof own);
    }
    PUT(&body, uint32_t, 0);
    put_record(&dump, SP_JITDUMP_LINES, 10, &body);
    PUT(&body, uint64_t, 7, 0x1000, 0x1000, 16, 1);
    sp_buffer_append(&body, name, sizeof name);
    put_record(&dump, SP_JITDUMP_LOAD, 10, &body);

    SP_AUTO(sp_jit_destroy)
    struct sp_jit *jit = open_file(SP_FILE_JITDUMP, (struct sp_bytes){dump.data, dump.size});
    for (uint32_t i = 0; i < 3; i++) {
        const char *file;
        uint32_t line;
        sp_jit_source_line(sp_jit_find(jit, 0x1000, 10), 0x1000 + 4 * i, &file, &line);
        assert_int_equal(line, i == 1 ? 0 : 10 + i);
        assert_string_equal(file ? file : "", i == 1 ? "" : "/srv/my service/src/main.js");
    }
}

static void gives_unwind_data_at_the_runtime_address(void **state)
{
    (void)state;
    SP_AUTO_BUFFER struct sp_buffer dump = {0};
    SP_AUTO_CFI_VIEW struct sp_cfi_view view = {0};
    make_jitdump(&dump, false);
    SP_AUTO(sp_jit_destroy)
    struct sp_jit *jit = open_file(SP_FILE_JITDUMP, (struct sp_bytes){dump.data, dump.size});
    assert_null(sp_jit_unwind_image(jit, sp_jit_find(jit, 0x1000, 30), &view.image));
    assert_int_equal(view.image.size, 0);
    assert_null(sp_jit_unwind_image(jit, sp_jit_find(jit, 0x2000, 30), &view.image));

    assert_null(sp_cfi_view_image(&view));
    SP_AUTO_FREE Dwarf_Frame *frame = NULL;
    Dwarf_Op *operations;
    size_t count;
    assert_int_not_equal(dwarf_cfi_addrframe(view.cfi, 0x2010, &frame), 0);
    assert_int_equal(dwarf_cfi_addrframe(view.cfi, 0x2004, &frame), 0);
    assert_int_equal(dwarf_frame_cfa(frame, &operations, &count), 0);
    assert_int_equal(operations[0].number2, 16);
}

static size_t count_symbols(const uint8_t *dump, size_t size)
{
    SP_AUTO_VECTOR sp_jit_symbols symbols = {0};
    assert_null(sp_jitdump_parse((struct sp_bytes){dump, size}, &symbols));
    return symbols.count;
}

static void a_jitdump_cut_anywhere_is_copied_whole_and_without_code(void **state)
{
    (void)state;
    SP_AUTO_BUFFER struct sp_buffer dump = {0};
    make_jitdump(&dump, false);
    const struct sp_jit_filter filter = {SP_FILE_JITDUMP, true};
    for (size_t cut = 0; cut < dump.size; cut++) {
        SP_AUTO_BUFFER struct sp_buffer kept = {0};
        size_t used = sp_jit_filter_apply(filter, 0, (struct sp_bytes){dump.data, cut}, &kept);
        assert_int_equal(count_symbols(kept.data, kept.size), count_symbols(dump.data, cut));
        struct sp_bytes rest = {dump.data + used, dump.size - used};
        assert_int_equal(sp_jit_filter_apply(filter, used, rest, &kept), rest.size);
        assert_int_equal(count_symbols(kept.data, kept.size), 3);
        assert_null(memmem(kept.data, kept.size, MACHINE_CODE, strlen(MACHINE_CODE)));
        assert_null(memmem(kept.data, kept.size, "pin", 3));
    }
}

static void only_entries_are_copied_from_a_perf_map(void **state)
{
    (void)state;
    const char *text = "10 2 RegExp.> src: 'pin'\nroot:x:0\n# after 9\n0x20 0x2 f\n30 2 unfinish";
    SP_AUTO_BUFFER struct sp_buffer kept = {0};
    struct sp_jit_filter filter = {SP_FILE_PERF_MAP, true};
    assert_string_equal(text + sp_jit_filter_apply(filter, 0, text_bytes(text), &kept),
                        "30 2 unfinish");
    assert_string_equal(sp_buffer_string(&kept), "10 2 RegExp\n0x20 0x2 f\n");
    filter.role = SP_FILE_JITDUMP;
    assert_int_equal(sp_jit_filter_apply(filter, 0, text_bytes(text), &kept), SIZE_MAX);
}

static void the_tiers_of_a_function_have_one_name(void **state)
{
    (void)state;
    static const struct {
        const char *reported, *function, *script;
        uint32_t line;
    } cases[] = {
        {"JS:~get size /my app/a.js:12:3", "JS:get size /my app/a.js:12:3", "/my app/a.js", 12},
        {"JS:^f node:fs:7:1", "JS:f node:fs:7:1", "node:fs", 7},
        {"JS:+'f file:///a.mjs:1:2", "JS:f file:///a.mjs:1:2", "/a.mjs", 1},
        {"LazyCompile:*f /a.js:9", "JS:f /a.js:9", "/a.js", 9},
        {"Eval:~ /a.js:1:1", "JS: /a.js:1:1", "/a.js", 1},
        {"JS:sum-3-liftoff", "JS:sum-3", "", 0},
        {"JS:", "JS:", "", 0},
        {"void [a] A::B(int32[])[OptimizedTier1OSR]", "void [a] A::B(int32[])", "", 0},
        {"int[] a.A.b(int[])", "int[] a.A.b(int[])", "", 0},
        {"py::A.f:/srv/a.py", "py::A.f:/srv/a.py", "/srv/a.py", 0},
        {"RegExp:* a:1:2", "RegExp:* a:1:2", "", 0},
    };
    for (size_t i = 0; i < SP_COUNT_OF(cases); i++) {
        SP_AUTO_BUFFER struct sp_buffer function = {0};
        SP_AUTO_BUFFER struct sp_buffer path = {0};
        struct sp_jit_script script = sp_jit_script_in(cases[i].reported);
        sp_jit_append_function(&function, cases[i].reported);
        sp_buffer_append(&path, script.path.data, script.path.size);
        assert_string_equal(sp_buffer_string(&function), cases[i].function);
        assert_string_equal(sp_buffer_string(&path), cases[i].script);
        assert_int_equal(script.line, cases[i].line);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_perf_maps_of_each_runtime),
        cmocka_unit_test(the_tiers_of_a_function_have_one_name),
        cmocka_unit_test(tells_reused_addresses_apart_by_time),
        cmocka_unit_test(finds_the_last_of_many_overlapping_entries),
        cmocka_unit_test(reads_loads_moves_and_lines),
        cmocka_unit_test(repairs_the_script_names_that_node_20_has_freed),
        cmocka_unit_test(gives_unwind_data_at_the_runtime_address),
        cmocka_unit_test(a_jitdump_cut_anywhere_is_copied_whole_and_without_code),
        cmocka_unit_test(only_entries_are_copied_from_a_perf_map),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
