/* Runs Python with the given arguments one instruction at a time, between two SIGUSR1s, and prints
 * what a walk finds at each instruction, unless it is the same as at the last. The program gives
 * the addresses that are needed on its standard output. */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "analyze/symbolize/python_code.h"
#include "recorder/agent/python_walk.h"

static struct known_code {
    struct sp_python_code_record record;
    uint8_t texts[4096];
} codes[256];
static size_t code_count;
static struct sp_python_walk walk;

static const struct sp_python_code_record *code_with(uint64_t id)
{
    for (size_t i = 0; i < code_count; i++)
        if (codes[i].record.id == id)
            return &codes[i].record;
    return NULL;
}

static bool knows(struct sp_python_reader *reader, uint64_t id)
{
    (void)reader;
    return code_with(id);
}

static void learn(struct sp_python_reader *reader, const struct sp_python_code_record *code)
{
    (void)reader;
    if (code_count == SP_COUNT_OF(codes) ||
        code->name.size + code->line_table.size > sizeof codes->texts)
        abort();
    struct known_code *known = &codes[code_count++];
    known->record = *code;
    known->record.name.data = memcpy(known->texts, code->name.data, code->name.size);
    known->record.line_table.data =
        memcpy(known->texts + code->name.size, code->line_table.data, code->line_table.size);
}

static void print_walk(void)
{
    struct sp_cursor frames = sp_cursor_over(walk.frames, walk.size);
    printf("%d", sp_cursor_u8(&frames));
    for (struct sp_python_frame frame; sp_python_next_frame(&frames, &frame);) {
        const struct sp_python_code_record *code = code_with(frame.code);
        if (code)
            printf(" %.*s:%u", (int)code->name.size, (const char *)code->name.data,
                   sp_python_line(code->line_table, code->first_line, frame.place));
    }
    printf("\n");
}

static int resume(pid_t child, enum __ptrace_request request)
{
    int status = 0;
    ptrace(request, child, NULL, NULL);
    waitpid(child, &status, 0);
    return WIFSTOPPED(status) ? WSTOPSIG(status) : 0;
}

int main(int count, char **arguments)
{
    int ends[2];
    if (count < 2 || pipe(ends) != 0)
        return 1;
    pid_t child = fork();
    if (child == 0) {
        dup2(ends[1], STDOUT_FILENO);
        ptrace(PTRACE_TRACEME, 0, NULL, NULL);
        execv(arguments[1], arguments + 1);
        _exit(1);
    }
    waitpid(child, NULL, 0);
    struct sp_python_reader reader = {.knows = knows, .learn = learn};
    uint64_t state;
    if (resume(child, PTRACE_CONT) != SIGUSR1 ||
        read(ends[0], &reader.symbols, sizeof reader.symbols) != sizeof reader.symbols ||
        read(ends[0], &state, sizeof state) != sizeof state)
        return 1;
    sp_python_choose_layout(&reader, child);

    static uint8_t last[SP_MAX_PYTHON_FRAME_BYTES];
    size_t last_size = 0;
    unsigned long steps = 0, torn = 0;
    for (; resume(child, PTRACE_SINGLESTEP) == SIGTRAP; steps++) {
        sp_python_walk_thread(&reader, child, state, 0, &walk);
        torn += walk.frames[0] != SP_PYTHON_WHOLE;
        if (walk.size != last_size || memcmp(last, walk.frames, walk.size) != 0)
            print_walk();
        last_size = walk.size;
        memcpy(last, walk.frames, walk.size);
    }
    printf("%lu %lu\n", steps, torn);
    kill(child, SIGKILL);
    return 0;
}
