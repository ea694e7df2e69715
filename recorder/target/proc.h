/* Single files of /proc. A task may end at any moment, so a failure is no error here. */
#pragma once

#include "formats/spool/record.h"

/* False if /proc is missing, or belongs to another PID namespace. Nothing is then read from it. */
bool sp_proc_is_ours(void);

/* /proc/PID/NAME, or /proc/PID/task/TID/NAME unless `tid` is 0. It replaces what `buffer` holds.
 * NULL if it cannot be read. */
char *sp_proc_read(uint32_t pid, uint32_t tid, const char *name, struct sp_buffer *buffer);

/* A small file, cut to fit and followed by a NUL. False if it cannot be read. */
bool sp_read_small_file(const char *path, char *text, size_t size);

/* /proc/sys/kernel/NAME. */
long sp_kernel_setting(const char *name, long otherwise);

/* Whether this process has it in effect. */
bool sp_has_capability(unsigned capability);

struct sp_task_status {
    char name[16];
    char state; /* R, S, D, Z, ... */
    uint32_t parent_pid;
    uint64_t arguments_start; /* 0 if we may not know */
};

bool sp_proc_task_status(uint32_t pid, uint32_t tid, struct sp_task_status *status);

static inline bool sp_task_has_ended(const struct sp_task_status *status)
{
    return status->state == 'Z' || status->state == 'X';
}

/* Appends the words as a shell would need them. */
void sp_append_command(struct sp_buffer *line, char *const *words);

/* The same for the process's command line. False if it has none, as in the middle of an exec. */
bool sp_proc_command(uint32_t pid, uint32_t tid, struct sp_buffer *line);

/* Takes the next executable mapping from the text of a `maps` file, which it changes. */
bool sp_proc_next_mapping(char **text, struct sp_map_record *map);
/* The same for any mapping, executable or not. */
bool sp_proc_next_region(char **text, struct sp_map_record *map);

/* The stack pointer, PC and stack of a thread that is blocked, without stopping it. The sample
 * borrows `stack`. It needs the permission to trace the thread. */
bool sp_proc_blocked_sample(uint32_t pid, uint32_t tid, uint8_t *stack, size_t stack_size,
                            struct sp_sample_record *sample);
