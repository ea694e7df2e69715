/* The agent's channel in plain memory, and the records that its messages become. */
#include <linux/seccomp.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "formats/channel/writer.h"
#include "recorder/agent/environment.h"
#include "recorder/agent/filter.h"
#include "recorder/backend/preload/translator.h"

enum {
    SIZE = 1 << 20,
    PID = 100,
    OTHER_TID = 101
};

struct fixture {
    void *memory;
    struct sp_channel channel;
    struct sp_translator translator;
    uint64_t clock_ns;
};

static int set_up(void **state)
{
    struct fixture *fixture = *state = calloc(1, sizeof *fixture);
    assert_non_null(fixture);
    assert_non_null(fixture->memory = aligned_alloc(64, SIZE));
    memset(fixture->memory, 0, SIZE);
    sp_channel_lay_out(&fixture->channel, fixture->memory, SIZE);
    fixture->translator.options =
        (struct sp_agent_options){.timer_period_ns = 1000, .heap_interval = 1, .heap_event = 1};
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *fixture = *state;
    sp_translator_free(&fixture->translator);
    free(fixture->memory);
    free(fixture);
    return 0;
}

/* Nothing reads until the round, so the caller can fill the message in after it is sent. */
static void *send_message(struct fixture *fixture, uint32_t kind, uint32_t tid, size_t size)
{
    struct sp_slot slot;
    assert_true(sp_channel_claim(&fixture->channel, SP_POOL_LIFECYCLE, size, tid, &slot));
    memset(slot.message, 0, size);
    *(struct sp_message *)slot.message =
        (struct sp_message){kind, size, PID, tid, .time_ns = ++fixture->clock_ns};
    sp_channel_commit(&fixture->channel, &slot);
    return slot.message;
}

static void send_value(struct fixture *fixture, uint32_t kind, uint32_t tid, uint64_t value,
                       const char *text)
{
    struct sp_value_message *message =
        send_message(fixture, kind, tid, sizeof *message + strlen(text));
    message->value = value;
    memcpy(message->text, text, message->header.size - sizeof *message);
}

static struct sp_sample_message *send_sample(struct fixture *fixture, uint32_t kind, uint32_t tid)
{
    struct sp_sample_message *sample = send_message(fixture, kind, tid, sizeof *sample);
    sample->amount = fixture->clock_ns;
    return sample;
}

static void send_maps(struct fixture *fixture, const char *text)
{
    send_value(fixture, SP_MESSAGE_MAPS, PID, fixture->clock_ns + 1, text);
}

static void run_round(struct fixture *fixture, uint64_t before_ns)
{
    assert_null(sp_translator_begin_round(&fixture->translator));
    assert_null(sp_channel_drain(&fixture->channel, &fixture->translator.inbox));
    assert_null(sp_translate(&fixture->translator, before_ns));
}

static void expect_round(struct fixture *fixture, uint64_t before_ns, const char *expected)
{
    run_round(fixture, before_ns);
    SP_AUTO_BUFFER struct sp_buffer text = {0};
    SP_FOR_EACH (record, &fixture->translator.records) {
        if (record->type == SP_RECORD_MAP)
            sp_buffer_printf(&text, "%s ", record->map.path);
        else if (record->type == SP_RECORD_SAMPLE)
            sp_buffer_text(&text, "sample ");
        else if (record->type == SP_RECORD_FREE)
            sp_buffer_printf(&text, "free@%d ", (int)record->time_ns);
    }
    assert_string_equal(sp_buffer_string(&text), expected);
}

static bool nobody_is_alive(uint32_t tid)
{
    return tid == 0;
}

static void a_full_pool_refuses_until_dead_writers_are_reclaimed(void **state)
{
    struct fixture *fixture = *state;
    struct sp_slot slot;
    uint32_t claimed = 0;
    while (sp_channel_claim(&fixture->channel, SP_POOL_SMALL, 40, PID, &slot))
        claimed++;
    assert_int_equal(claimed, fixture->channel.pools[SP_POOL_SMALL].count);
    assert_true(slot.wants_drain);
    send_value(fixture, SP_MESSAGE_FREE, PID, 1, "");
    expect_round(fixture, 100, "free@1 ");
    assert_false(sp_channel_claim(&fixture->channel, SP_POOL_SMALL, 40, PID, &slot));
    sp_channel_reclaim(&fixture->channel, nobody_is_alive);
    assert_true(sp_channel_claim(&fixture->channel, SP_POOL_SMALL, 40, PID, &slot));
}

static void early_messages_wait_and_late_ones_keep_time_in_order(void **state)
{
    struct fixture *fixture = *state;
    fixture->clock_ns = 49;
    send_value(fixture, SP_MESSAGE_FREE, PID, 1, "");
    expect_round(fixture, 21, "");
    fixture->clock_ns = 4;
    send_value(fixture, SP_MESSAGE_FREE, PID, 2, "");
    expect_round(fixture, 100, "free@20 free@50 ");
}

static void malformed_messages_are_counted(void **state)
{
    struct fixture *fixture = *state;
    send_message(fixture, SP_MESSAGE_CPU_SAMPLE, PID, sizeof(struct sp_value_message));
    send_message(fixture, SP_MESSAGE_KIND_COUNT, PID, 400);
    send_sample(fixture, SP_MESSAGE_CPU_SAMPLE, PID)->header.size = SIZE;
    expect_round(fixture, 100, "");
    assert_int_equal(fixture->translator.inbox.malformed, 3);
}

static void samples_get_the_mappings_of_their_moment(void **state)
{
    struct fixture *fixture = *state;
    send_message(fixture, SP_MESSAGE_PROGRAM, PID, sizeof(struct sp_task_message));
    send_sample(fixture, SP_MESSAGE_CPU_SAMPLE, PID);
    send_maps(fixture, "1000-2000 r-xp 00001000 08:01 7   /a b.so\n2000-3000 rw-p 0 0:0 0\n");
    send_sample(fixture, SP_MESSAGE_CPU_SAMPLE, PID)->flags = SP_THREAD_UNLOADING;
    send_sample(fixture, SP_MESSAGE_CPU_SAMPLE, OTHER_TID);
    send_maps(fixture, "1000-2000 r-xp 00001000 08:01 8   /c.so\n5000-6000 rwxp 0 00:00 0 \n");
    expect_round(fixture, 100, "/a b.so sample sample /c.so //anon sample ");
}

static void realloc_frees_before_its_address_is_used_again(void **state)
{
    struct fixture *fixture = *state;
    send_value(fixture, SP_MESSAGE_RESIZING, PID, 64, "");
    send_sample(fixture, SP_MESSAGE_HEAP_SAMPLE, OTHER_TID)->address = 64;
    send_value(fixture, SP_MESSAGE_RESIZED, PID, 64, "");
    send_value(fixture, SP_MESSAGE_RESIZING, PID, 128, "");
    send_value(fixture, SP_MESSAGE_KEPT, PID, 128, "");
    send_value(fixture, SP_MESSAGE_RESIZING, PID, 128, "");
    send_value(fixture, SP_MESSAGE_RESIZED, PID, 128, "");
    expect_round(fixture, 100, "free@2 sample free@7 ");
}

static void expect_weights(struct fixture *fixture, const char *expected)
{
    run_round(fixture, 100);
    SP_AUTO_BUFFER struct sp_buffer text = {0};
    SP_FOR_EACH (record, &fixture->translator.records) {
        if (record->type == SP_RECORD_SAMPLE)
            sp_buffer_printf(&text, "%d ", (int)record->sample.weight);
        else if (record->type == SP_RECORD_UNSAMPLED)
            sp_buffer_printf(&text, "%s:%d ",
                             record->unsampled.cause == SP_UNSAMPLED_SHORT_TASKS ? "tail"
                                                                                 : "missed",
                             (int)record->unsampled.weight);
    }
    assert_string_equal(sp_buffer_string(&text), expected);
}

static void a_sample_stands_for_at_most_a_tick(void **state)
{
    struct fixture *fixture = *state;
    fixture->translator.options.tick_ns = 4000;
    send_message(fixture, SP_MESSAGE_PROGRAM, PID, sizeof(struct sp_task_message));
    static const struct {
        uint64_t clock_ns;
        uint16_t flags;
    } samples[] = {
        {1000, 0},  {5100, SP_THREAD_STAYED_AWAKE},  {9000, SP_THREAD_STAYED_AWAKE},
        {59000, 0}, {60000, SP_THREAD_STAYED_AWAKE}, {61000, 0},
    };
    for (size_t i = 0; i < SP_COUNT_OF(samples); i++) {
        struct sp_sample_message *sample = send_sample(fixture, SP_MESSAGE_CPU_SAMPLE, PID);
        sample->amount = samples[i].clock_ns;
        sample->flags = samples[i].flags;
    }
    struct sp_task_message *end = send_message(fixture, SP_MESSAGE_EXIT, PID, sizeof *end);
    end->thread_time_ns = 61500;
    expect_weights(fixture, "1000 4000 4000 missed:30000 4000 1000 4000 missed:13000 tail:500 ");
}

static void a_filter_allows_a_call_only_if_every_path_does(void **state)
{
    (void)state;
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, 100, 5, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 7, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[1])),
        BPF_STMT(BPF_ALU | BPF_AND | BPF_K, 0xf),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 2, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
    };
    struct sock_fprog filter = {SP_COUNT_OF(rules), rules};
    const int32_t unknown[SP_KNOWN_ARGUMENTS] = {0, SP_ANY_ARGUMENT};
    assert_true(sp_filter_allows(&filter, 6, unknown));
    assert_false(sp_filter_allows(&filter, 100, unknown));
    assert_false(sp_filter_allows(&filter, 7, unknown));
    assert_true(sp_filter_allows(&filter, 7, (int32_t[SP_KNOWN_ARGUMENTS]){0, 0x82}));
    assert_false(sp_filter_allows(&filter, 7, (int32_t[SP_KNOWN_ARGUMENTS]){0, 3}));
    filter.len = 6;
    assert_false(sp_filter_allows(&filter, 6, unknown));
}

static uint64_t next_random(uint64_t *seed)
{
    *seed = *seed * 6364136223846793005 + 1442695040888963407;
    return *seed >> 33;
}

static void random_messages_give_records_in_time_order(void **state)
{
    struct fixture *fixture = *state;
    fixture->translator.options.paused = true;
    uint64_t seed = 1, last_ns = 0, records = 0;
    for (uint64_t round = 1; round <= 200; round++) {
        for (int i = 0; i < 50; i++) {
            size_t size = sizeof(struct sp_message) + next_random(&seed) % 480;
            uint32_t kind = next_random(&seed) % SP_MESSAGE_KIND_COUNT;
            struct sp_message *message = send_message(fixture, kind, PID + i % 3, size);
            message->time_ns = next_random(&seed) % (round * 120);
            for (size_t at = sizeof *message; at < size; at++)
                ((uint8_t *)message)[at] = next_random(&seed);
        }
        run_round(fixture, round * 100);
        SP_FOR_EACH (record, &fixture->translator.records) {
            assert_in_range(record->time_ns, last_ns, round * 100 - 1);
            last_ns = record->time_ns;
            records++;
        }
    }
    assert_true(records > 1000);
}

static void a_weight_is_the_size_over_the_chance(void **state)
{
    (void)state;
    assert_int_equal(sp_heap_weight(24, 1), 24);
    assert_int_equal(sp_heap_weight(16, 524288), 524296);
    assert_int_equal(sp_heap_weight(524288, 524288), 829411);
    assert_int_equal(sp_heap_weight(3000, 1000), 3157);
    assert_int_equal(sp_heap_weight(UINT64_MAX, 2), UINT64_MAX);
}

static void expect_environment(char *const *environment, const char *address, const char *expected)
{
    SP_AUTO_FREE char **room = calloc(sp_environment_room(environment, "1:2:/new"), sizeof *room);
    assert_non_null(room);
    sp_edit_environment(environment, "/new", address, room);
    SP_AUTO_BUFFER struct sp_buffer text = {0};
    for (char **entry = room; entry && *entry; entry++)
        sp_buffer_printf(&text, "%s\n", *entry);
    assert_string_equal(sp_buffer_string(&text), expected);
}

static void the_environment_gains_and_loses_only_the_agent(void **state)
{
    (void)state;
    expect_environment(NULL, "1:2:/new",
                       "LD_PRELOAD=/new\nASAN_OPTIONS=verify_asan_link_order=0\n"
                       "SPOOLPROF_CHANNEL=1:2:/new\n");
    char *const nested[] = {"LD_PRELOAD=/old:/a.so /b.so", "A=1", "SPOOLPROF_CHANNEL=3:4:/old",
                            "ASAN_OPTIONS=verify_asan_link_order=0:path='a  b'", NULL};
    expect_environment(nested, "1:2:/new",
                       "A=1\nLD_PRELOAD=/new:/a.so /b.so\n"
                       "ASAN_OPTIONS=verify_asan_link_order=0:path='a  b'\n"
                       "SPOOLPROF_CHANNEL=1:2:/new\n");
    expect_environment(nested, NULL, "A=1\nLD_PRELOAD=/a.so /b.so\nASAN_OPTIONS=path='a  b'\n");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_full_pool_refuses_until_dead_writers_are_reclaimed),
        TEST(early_messages_wait_and_late_ones_keep_time_in_order),
        TEST(malformed_messages_are_counted),
        TEST(samples_get_the_mappings_of_their_moment),
        TEST(realloc_frees_before_its_address_is_used_again),
        TEST(a_sample_stands_for_at_most_a_tick),
        TEST(a_filter_allows_a_call_only_if_every_path_does),
        TEST(random_messages_give_records_in_time_order),
        TEST(a_weight_is_the_size_over_the_chance),
        TEST(the_environment_gains_and_loses_only_the_agent),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
