/* Pages that the store writes itself, judged by SQLite against the same rows given to INSERT. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <unistd.h>

#include <cmocka.h>

#include "analyze/store/store.h"

#define CHECK(call) assert_null(call)

struct load {
    int64_t samples, stacks;
    int64_t sample_id_step;
};

static uint64_t next_random(uint64_t *state)
{
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return *state >> 11 ^ *state << 53;
}

/* Of every length, and of either sign. */
static int64_t any_integer(uint64_t *state)
{
    int64_t value = (int64_t)next_random(state);
    value >>= next_random(state) % 64;
    return value == SP_NULL ? INT64_MAX : value;
}

static void add_samples(struct sp_store *store, const struct load *load, uint64_t *state)
{
    for (int64_t i = 1; i <= load->samples; i++) {
        struct sp_sample_row row = {.sample_id = i * load->sample_id_step, .cpu = SP_NULL};
        row.time_ns = i % 5 ? INT64_MAX - load->samples + i / 2 : any_integer(state);
        row.thread_id = 40000 + (int64_t)(next_random(state) % 7);
        row.stack_id = 1 + (int64_t)(next_random(state) % 70000);
        row.weight = any_integer(state);
        CHECK(sp_store_add(store, &row));
        /* SQLite takes pages of its own in between. */
        const struct sp_depth_row depth = {i};
        if (i % 20 == 0)
            CHECK(sp_store_add(store, &depth));
    }
}

/* Their sizes pass each at which a record spills into one more page. */
static void add_stacks(struct sp_store *store, const struct load *load, uint64_t *state)
{
    static uint8_t bytes[5 * SP_STAGED_PAGE_SIZE];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (uint8_t)next_random(state);
    for (int64_t id = 1; id <= load->stacks; id++) {
        size_t size = next_random(state) % sizeof bytes;
        if (id % 2)
            size = (size_t)(1 + id / 200 % 2) * SP_STAGED_PAGE_SIZE - (size_t)(id % 200) / 2;
        const struct sp_stack_row row = {id, 1, 0, 2, {bytes, size}};
        CHECK(sp_store_add(store, &row));
    }
}

static void write_database(char *path, const struct load *load, bool in_bulk)
{
    close(mkstemp(path));
    SP_AUTO_CONNECTION struct sp_connection connection = {0};
    CHECK(in_bulk ? sp_connection_open_staged(&connection, path)
                  : sp_connection_open(&connection, path));
    CHECK(sp_connection_begin(&connection));
    SP_AUTO(sp_store_destroy) struct sp_store *store = NULL;
    CHECK(sp_store_open(&connection, true, &store));
    uint64_t state = 1;
    add_samples(store, load, &state);
    CHECK(sp_store_end_samples(store));
    add_stacks(store, load, &state);
    CHECK(sp_store_flush(store));
    const struct sp_sample_row later = {.sample_id = INT64_MAX / 4};
    CHECK(sp_store_add(store, &later));
    CHECK(sp_store_flush(store));
    CHECK(sp_connection_commit(&connection));
}

static int64_t value_of(struct sp_connection *connection, const char *sql)
{
    int64_t value;
    CHECK(sp_connection_run(connection, sql, 0, &value));
    return value;
}

static void check_load(struct load load)
{
    char bulk[] = "/tmp/spoolprof-bulk-XXXXXX", plain[] = "/tmp/spoolprof-plain-XXXXXX", attach[80];
    write_database(bulk, &load, true);
    write_database(plain, &load, false);
    SP_AUTO_CONNECTION struct sp_connection both = {0};
    CHECK(sp_connection_open(&both, bulk));
    assert_true(value_of(&both, "SELECT integrity_check = 'ok' FROM pragma_integrity_check"));
    assert_int_equal(value_of(&both, "SELECT count(*) FROM _samples INDEXED BY _samples_by_thread"),
                     load.samples + 1);
    snprintf(attach, sizeof attach, "ATTACH '%s' AS plain", plain);
    value_of(&both, attach);
    assert_int_equal(
        value_of(&both, "SELECT count(*) FROM main._stacks NATURAL JOIN plain._stacks"),
        load.stacks);
    assert_int_equal(value_of(&both, "SELECT count(*) FROM main._samples a"
                                     " JOIN plain._samples b USING (sample_id, time_ns, thread_id,"
                                     " weight, stack_id, outcome) WHERE a.cpu IS b.cpu"),
                     load.samples + 1);
    unlink(bulk);
    unlink(plain);
}

static void test_no_rows_and_one(void **state)
{
    (void)state;
    check_load((struct load){0, 0, 1});
    check_load((struct load){1, 1, 1});
}

static void test_records_that_overflow_their_page(void **state)
{
    (void)state;
    check_load((struct load){5000, 400, 3});
}

static void test_trees_of_three_levels(void **state)
{
    (void)state;
    check_load((struct load){650000, 0, 1});
}

static void test_more_samples_than_are_sorted_in_memory(void **state)
{
    (void)state;
    check_load((struct load){9000, 1, 1000});
    check_load((struct load){3000, 1, INT64_C(1) << 48});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_no_rows_and_one),
        cmocka_unit_test(test_records_that_overflow_their_page),
        cmocka_unit_test(test_trees_of_three_levels),
        cmocka_unit_test(test_more_samples_than_are_sorted_in_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
