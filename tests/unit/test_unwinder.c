/* The test unwinds a copy of its own stack, and knows the right answers from the compiler. */
#include "tests/unit/support/check.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <ucontext.h>

#include "analyze/process/tasks.h"
#include "analyze/unwind/unwinder.h"

enum {
    PID = 10,
    LEVELS = 3
};

static struct {
    struct sp_sample_record sample;
    uint8_t stack[SP_MAX_STACK_BYTES];
    uint64_t cfas[LEVELS], return_addresses[LEVELS]; /* of descend(), innermost first */
} taken;

static void keep_registers(const mcontext_t *machine, struct sp_sample_record *sample)
{
#ifdef __x86_64__
    const struct sp_architecture *architecture = &sp_x86_64;
    sample->registers[architecture->pc] = (uint64_t)machine->gregs[REG_RIP];
    sample->registers[architecture->sp] = (uint64_t)machine->gregs[REG_RSP];
    sample->registers[architecture->fp] = (uint64_t)machine->gregs[REG_RBP];
#else
    const struct sp_architecture *architecture = &sp_aarch64;
    sample->registers[architecture->pc] = machine->pc;
    sample->registers[architecture->sp] = machine->sp;
    sample->registers[architecture->fp] = machine->regs[architecture->fp];
#endif
    sample->register_mask = SP_REGISTER_BIT(architecture->pc) | SP_REGISTER_BIT(architecture->sp) |
                            SP_REGISTER_BIT(architecture->fp);
    sample->ip = sample->registers[architecture->pc];
}

__attribute__((noinline)) static void take_sample(void)
{
    static ucontext_t context;
    getcontext(&context);
    keep_registers(&context.uc_mcontext, &taken.sample);
    /* A sanitizer would not let memcpy read between the variables. */
    SP_AUTO_CLOSE int memory = open("/proc/self/mem", O_RDONLY);
    uint64_t sp = taken.sample.registers[sp_arch_sp(SP_ARCH_HOST)];
    ssize_t size = pread(memory, taken.stack, sizeof taken.stack, (off_t)sp);
    REQUIRE(size > 0);
    taken.sample.stack = (struct sp_bytes){taken.stack, (size_t)size};
}

__attribute__((noinline)) static void descend(int level)
{
    if (level)
        descend(level - 1);
    else
        take_sample();
    taken.cfas[level] = (uintptr_t)__builtin_dwarf_cfa();
    taken.return_addresses[level] = (uintptr_t)__builtin_return_address(0);
}

static void map_own_code(struct sp_tasks *tasks)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    REQUIRE(maps);
    for (char line[4096]; fgets(line, sizeof line, maps);) {
        char *path = strchr(line, '/');
        if (!path || !strstr(line, " r-xp "))
            continue;
        path[strcspn(path, "\n")] = 0;
        char *rest;
        uint64_t start = strtoull(line, &rest, 16);
        uint64_t end = strtoull(rest + 1, &rest, 16);
        uint64_t offset = strtoull(rest + strlen(" r-xp "), NULL, 16);
        struct stat file;
        REQUIRE(stat(path, &file) == 0);
        uint64_t mtime_ns = (uint64_t)(file.st_mtim.tv_sec * 1000000000 + file.st_mtim.tv_nsec);
        const struct sp_record record = {
            .type = SP_RECORD_MAP,
            .pid = PID,
            .tid = PID,
            .map = {start, end - start, offset, path,
                    .file = {.size = (uint64_t)file.st_size, mtime_ns, file.st_ino}}};
        REQUIRE_OK(sp_tasks_apply(tasks, &record));
    }
    fclose(maps);
}

struct checker {
    struct sp_frame_visitor visitor;
    size_t frames;
};

/* Frame 0 is take_sample(), and those of descend() follow. */
static struct sp_error *check_frame(struct sp_frame_visitor *visitor,
                                    const struct sp_visited_frame *frame)
{
    struct checker *checker = SP_CONTAINER_OF(visitor, struct checker, visitor);
    size_t depth = frame->depth;
    assert_int_equal(depth, checker->frames++);
    assert_int_equal(frame->is_interrupted, depth == 0);
    if (depth >= 1 && depth <= LEVELS)
        assert_int_equal(frame->cfa, taken.cfas[depth - 1]);
    if (depth >= 2 && depth <= LEVELS + 1) {
        struct sp_machine machine = frame->machine;
        uint64_t pc = 0;
        assert_true(sp_machine_register(&machine, sp_architecture_of(SP_ARCH_HOST)->pc, &pc));
        assert_int_equal(pc, taken.return_addresses[depth - 2]);
    }
    return NULL;
}

static void a_visitor_sees_each_frame_of_the_same_walk(void **state)
{
    (void)state;
    descend(LEVELS - 1);
    struct sp_binaries binaries = {0};
    struct sp_task_context context = {.binaries = &binaries};
    struct sp_tasks tasks = {.context = &context, .arch = SP_ARCH_HOST};
    const struct sp_record exec = {
        .type = SP_RECORD_EXEC, .pid = PID, .tid = PID, .task.name = "test"};
    REQUIRE_OK(sp_tasks_apply(&tasks, &exec));
    map_own_code(&tasks);
    struct sp_thread *thread;
    struct sp_process_snapshot *snapshot;
    REQUIRE_OK(sp_tasks_thread(&tasks, &exec, &thread));
    REQUIRE_OK(sp_tasks_snapshot(&tasks, thread->process, &snapshot));
    /* A snapshot outlasts the mappings of its process. */
    REQUIRE_OK(sp_tasks_apply(&tasks, &exec));

    static struct sp_unwind_cache cache;
    static struct sp_walk visited, plain;
    REQUIRE_OK(sp_site_table_create(&binaries, &cache.table));
    const struct sp_address_space space = {.process = snapshot, .cache = &cache};
    struct checker checker = {.visitor = {check_frame}};
    REQUIRE_OK(sp_unwind(&space, &taken.sample, &checker.visitor, &visited));
    REQUIRE_OK(sp_unwind(&space, &taken.sample, NULL, &plain));
    assert_int_equal(visited.ending, SP_END_COMPLETE);
    assert_true(visited.depth > LEVELS + 1);
    assert_int_equal(checker.frames, visited.depth);
    assert_int_equal(plain.depth, visited.depth);
    assert_memory_equal(plain.sites, visited.sites, plain.depth * sizeof *plain.sites);

    sp_site_table_destroy(cache.table);
    sp_process_snapshot_release(snapshot);
    sp_tasks_free(&tasks);
    sp_binaries_free(&binaries);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_visitor_sees_each_frame_of_the_same_walk),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
