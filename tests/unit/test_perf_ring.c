#include "tests/unit/support/check.h"

#include "recorder/backend/perf/ring.h"

enum {
    RING_WORDS = 2048,
    RECORD_WORDS = 7,
};

struct kernel {
    struct perf_event_mmap_page control;
    uint64_t words[RING_WORDS];
    struct sp_ring ring;
};

static struct kernel *start_kernel(bool is_sideband)
{
    static struct kernel kernel;
    kernel = (struct kernel){.ring = {.kind = is_sideband ? SP_RING_SIDEBAND : SP_RING_SAMPLES,
                                      .control = &kernel.control,
                                      .data = (const uint8_t *)kernel.words,
                                      .size = sizeof kernel.words}};
    return &kernel;
}

/* Each word but the header is the record's number times 100, plus its place. */
static void write_record(struct kernel *kernel, uint32_t type, uint64_t number)
{
    uint64_t first = kernel->control.data_head / 8;
    for (uint64_t place = 0; place < RECORD_WORDS; place++)
        kernel->words[(first + place) % RING_WORDS] =
            place ? number * 100 + place : type | (uint64_t)RECORD_WORDS * 8 << 48;
    kernel->control.data_head += RECORD_WORDS * 8;
}

static void records_come_whole_wherever_they_wrap(void **state)
{
    (void)state;
    struct kernel *kernel = start_kernel(false);
    static uint64_t scratch[SP_RING_LARGEST_RECORD / 8];
    for (uint64_t number = 0; number < 2 * RING_WORDS; number++) {
        bool is_sample = number % 3;
        write_record(kernel, is_sample ? PERF_RECORD_SAMPLE : PERF_RECORD_EXIT, number);
        assert_false(sp_ring_peek(&kernel->ring));
        sp_ring_refresh(&kernel->ring);
        assert_true(sp_ring_peek(&kernel->ring));
        assert_int_equal(kernel->ring.time_ns, number * 100 + (is_sample ? 4 : 5));
        assert_int_equal(kernel->ring.event_id, number * 100 + (is_sample ? 1 : 6));
        const uint64_t *words = (const void *)sp_ring_record(&kernel->ring, scratch).data;
        for (uint64_t place = 1; place < RECORD_WORDS; place++)
            assert_int_equal(words[place], number * 100 + place);
        sp_ring_release(&kernel->ring);
        assert_int_equal(kernel->control.data_tail, kernel->control.data_head);
    }
}

/* How many of `count` records come before the ring says that some may be missing; 0 for never. */
static unsigned records_before_loss(unsigned count)
{
    struct kernel *kernel = start_kernel(true);
    for (unsigned number = 0; number < count; number++)
        write_record(kernel, PERF_RECORD_EXIT, number);
    sp_ring_refresh(&kernel->ring);
    unsigned seen = 0, before_loss = 0;
    for (; sp_ring_peek(&kernel->ring); sp_ring_release(&kernel->ring), seen++)
        if (!kernel->ring.header.type) {
            assert_int_equal(before_loss, 0);
            before_loss = seen;
        }
    return before_loss;
}

static void a_sideband_ring_that_was_full_says_so_after_its_last_record(void **state)
{
    (void)state;
    assert_int_equal(records_before_loss(100), 0);
    assert_int_equal(records_before_loss(290), 290);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(records_come_whole_wherever_they_wrap),
        cmocka_unit_test(a_sideband_ring_that_was_full_says_so_after_its_last_record),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
