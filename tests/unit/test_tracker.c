#include "tests/unit/support/check.h"

#include "recorder/target/proc.h"
#include "recorder/target/tracker.h"

#define AUTO_TRACKER __attribute__((cleanup(sp_tracker_free)))
#define APPLY(tracker, kind, ...)                                                                  \
    assert_null(sp_tracker_apply(tracker, &(struct sp_record){SP_RECORD_##kind, __VA_ARGS__}))

struct transcript {
    struct sp_sink sink;
    struct sp_buffer text;
};

static struct sp_error *transcribe(struct sp_sink *sink, const struct sp_record *record)
{
    struct sp_buffer *text = &SP_CONTAINER_OF(sink, struct transcript, sink)->text;
    if (record->type == SP_RECORD_MAP)
        sp_buffer_printf(text, "%s@%d+%d ", record->map.path, (int)record->map.start,
                         (int)record->map.offset);
    else if (record->type == SP_RECORD_SAMPLE)
        sp_buffer_printf(text, "stack:%s ", record->sample.stack.data);
    else if (record->type == SP_RECORD_SWITCH)
        sp_buffer_text(text, "waiting ");
    else if (record->type == SP_RECORD_COMMAND)
        sp_buffer_printf(text, "`%s` ", record->task.name);
    else
        sp_buffer_printf(text, "%s%u:%s/%d ", record->type == SP_RECORD_LIVE_THREAD ? "t" : "p",
                         record->tid, record->task.name, (int)record->task.start_ns);
    return NULL;
}

static void assert_restates(const struct sp_tracker *tracker, const char *expected)
{
    struct transcript transcript = {.sink.take = transcribe};
    assert_null(sp_tracker_restate(tracker, 99, &transcript.sink));
    assert_string_equal(sp_buffer_string(&transcript.text), expected);
    sp_buffer_free(&transcript.text);
}

static void a_child_has_its_parents_program_until_it_calls_exec(void **state)
{
    (void)state;
    AUTO_TRACKER struct sp_tracker tracker = {0};
    APPLY(&tracker, EXEC, 1, 1, 10, .task.name = "sh");
    APPLY(&tracker, COMMAND, 1, 1, 10, .task.name = "sh -c x");
    APPLY(&tracker, MAP, 1, 1, 11, .map = {.start = 100, .size = 100, .path = "/sh"});
    APPLY(&tracker, FORK, 2, 2, 20, .task = {.parent_pid = 1, .parent_tid = 1});
    APPLY(&tracker, MAP, 2, 2, 21, .map = {.start = 90, .size = 30, .path = "/lib"});
    assert_restates(&tracker, "p1:sh/10 `sh -c x` /sh@100+0 t1:sh/10 "
                              "p2:sh/20 `sh -c x` /lib@90+0 /sh@120+20 t2:sh/20 ");
    APPLY(&tracker, EXIT, 1, 1, 25, {{0}});
    APPLY(&tracker, FORK, 2, 3, 26, .task = {.parent_pid = 2, .parent_tid = 2});
    APPLY(&tracker, EXIT, 2, 2, 27, {{0}});
    assert_non_null(sp_tracker_process(&tracker, 2));
    APPLY(&tracker, EXEC, 2, 2, 30, .task.name = "x");
    assert_restates(&tracker, "p2:x/30 t2:x/30 ");
}

static void a_wait_is_restated_with_its_stack_until_it_ends(void **state)
{
    (void)state;
    AUTO_TRACKER struct sp_tracker tracker = {0};
    APPLY(&tracker, EXEC, 1, 1, 10, .task.name = "a");
    uint8_t stack[] = "frames";
    struct sp_record sample = {SP_RECORD_SAMPLE, 1, 1, 11, .sample.stack = {stack, sizeof stack}};
    assert_null(sp_tracker_keep_wait_stack(&tracker, &sample));
    stack[0] = 'X';
    APPLY(&tracker, SWITCH, 1, 1, 12, .context_switch.flags = SP_SWITCH_OUT);
    assert_restates(&tracker, "p1:a/10 t1:a/10 stack:frames waiting ");
    APPLY(&tracker, SWITCH, 1, 1, 13, .context_switch.flags = 0);
    assert_restates(&tracker, "p1:a/10 t1:a/10 ");
}

static void nothing_stays_of_20000_processes_with_their_own_files(void **state)
{
    (void)state;
    AUTO_TRACKER struct sp_tracker tracker = {0};
    APPLY(&tracker, EXEC, 1, 1, 1, .task.name = "make");
    APPLY(&tracker, MAP, 1, 1, 1, .map = {.start = 100, .size = 100, .path = "/make"});
    for (uint32_t pid = 2; pid < 20002; pid++) {
        APPLY(&tracker, FORK, pid, pid, pid, .task = {.parent_pid = 1, .parent_tid = 1});
        APPLY(&tracker, MAP, pid, pid, pid,
              .map = {.size = 9, .path = "/a.out", .file.inode = pid});
        APPLY(&tracker, EXIT, pid, pid, pid, {{0}});
    }
    assert_in_range(tracker.file_count, 1, 1100);
    assert_in_range(tracker.files.count, 1, 1100);
    assert_restates(&tracker, "p1:make/1 /make@100+0 t1:make/1 ");
}

static void maps_files_give_executable_mappings_as_the_kernel_names_them(void **state)
{
    (void)state;
    char maps[] = "1000-2000 r--p 00000000 fe:00 7   /bin/a\n"
                  "2000-3000 r-xp 00001000 fe:00 7   /bin/a b\\012c (deleted)\n"
                  "4000-5000 rwxp 00000000 00:00 0 \n"
                  "ffffffffff600000-ffffffffff601000 --xp 00000000 00:00 0  [vsyscall]\n"
                  "cut sh";
    char *text = maps;
    struct sp_map_record map;
    assert_true(sp_proc_next_mapping(&text, &map));
    assert_string_equal(map.path, "/bin/a b\nc (deleted)");
    assert_true(map.start == 0x2000 && map.size == 0x1000 && map.offset == 0x1000);
    assert_int_equal(map.file.inode, 7);
    assert_true(sp_proc_next_mapping(&text, &map));
    assert_string_equal(map.path, "//anon");
    assert_false(sp_proc_next_mapping(&text, &map));
}

static void a_command_is_quoted_as_a_shell_needs_it(void **state)
{
    (void)state;
    SP_AUTO_BUFFER struct sp_buffer line = {0};
    sp_append_command(&line, (char *[]){"./a", "--b=1,2", "", "it's", "$x y", NULL});
    assert_string_equal(sp_buffer_string(&line), "./a --b=1,2 '' 'it'\\''s' '$x y'");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_child_has_its_parents_program_until_it_calls_exec),
        cmocka_unit_test(a_wait_is_restated_with_its_stack_until_it_ends),
        cmocka_unit_test(nothing_stays_of_20000_processes_with_their_own_files),
        cmocka_unit_test(maps_files_give_executable_mappings_as_the_kernel_names_them),
        cmocka_unit_test(a_command_is_quoted_as_a_shell_needs_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
