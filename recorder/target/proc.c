#include "recorder/target/proc.h"

#include <ctype.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "formats/base/file.h"
#include "formats/base/text.h"

enum {
    MAX_PROC_FILE = 256 << 20,
    MAX_COMMAND_BYTES = 32 << 10,
    STAT_PARENT_FIELD = 4,
    STAT_ARGUMENTS_FIELD = 48,
};

bool sp_proc_is_ours(void)
{
    static bool is_ours;
    char self[16] = "";
    if (!is_ours && readlink("/proc/self", self, sizeof self - 1) > 0)
        is_ours = strtol(self, NULL, 10) == getpid();
    return is_ours;
}

struct path {
    char text[64];
};

static struct path task_path(uint32_t pid, uint32_t tid, const char *name)
{
    struct path path = {""};
    if (sp_proc_is_ours() && tid)
        snprintf(path.text, sizeof path.text, "/proc/%u/task/%u/%s", pid, tid, name);
    else if (sp_proc_is_ours())
        snprintf(path.text, sizeof path.text, "/proc/%u/%s", pid, name);
    return path;
}

char *sp_proc_read(uint32_t pid, uint32_t tid, const char *name, struct sp_buffer *buffer)
{
    struct path path = task_path(pid, tid, name);
    SP_AUTO_CLOSE int fd = open(path.text, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return NULL;
    buffer->size = 0;
    SP_AUTO(sp_error_destroy) struct sp_error *error = sp_read_rest(fd, MAX_PROC_FILE, buffer, "");
    return error ? NULL : sp_buffer_string(buffer);
}

/* One read, so that the contents are of one moment. */
static size_t read_once(const char *path, char *text, size_t size)
{
    SP_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t got = fd < 0 ? 0 : read(fd, text, size - 1);
    text[SP_MAX(got, 0)] = '\0';
    return (size_t)SP_MAX(got, 0);
}

bool sp_read_small_file(const char *path, char *text, size_t size)
{
    return read_once(path, text, size) > 0;
}

long sp_kernel_setting(const char *name, long otherwise)
{
    char path[96], text[32];
    snprintf(path, sizeof path, "/proc/sys/kernel/%s", name);
    return sp_read_small_file(path, text, sizeof text) ? strtol(text, NULL, 10) : otherwise;
}

bool sp_has_capability(unsigned capability)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    return !syscall(SYS_capget, &header, sets) &&
           sets[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability);
}

bool sp_proc_task_status(uint32_t pid, uint32_t tid, struct sp_task_status *status)
{
    char text[1536];
    struct path path = task_path(pid, tid, "stat");
    if (!sp_read_small_file(path.text, text, sizeof text))
        return false;
    /* The name may hold blanks and parentheses. */
    const char *name = strchr(text, '('), *name_end = strrchr(text, ')');
    if (!name || !name_end || name_end < name || strlen(name_end) < 3)
        return false;
    *status = (struct sp_task_status){.state = name_end[2]};
    memcpy(status->name, name + 1, SP_MIN((size_t)(name_end - name - 1), sizeof status->name - 1));
    const char *field = name_end + 1;
    for (int number = 3; field; number++, field = strchr(field + 1, ' '))
        if (number == STAT_PARENT_FIELD)
            status->parent_pid = (uint32_t)strtoul(field, NULL, 10);
        else if (number == STAT_ARGUMENTS_FIELD)
            status->arguments_start = strtoull(field, NULL, 10);
    return true;
}

static void append_word(struct sp_buffer *line, const char *word)
{
    bool is_plain = *word;
    for (const char *at = word; *at; at++)
        is_plain &=
            isalnum((unsigned char)*at) || (unsigned char)*at >= 0x80 || strchr("%+,-./:=@_", *at);
    if (is_plain) {
        sp_buffer_text(line, word);
        return;
    }
    sp_buffer_byte(line, '\'');
    for (; *word; word++)
        if (*word == '\'')
            sp_buffer_text(line, "'\\''");
        else
            sp_buffer_byte(line, (uint8_t)*word);
    sp_buffer_byte(line, '\'');
}

void sp_append_command(struct sp_buffer *line, char *const *words)
{
    for (char *const *word = words; *word; word++) {
        sp_buffer_text(line, word == words ? "" : " ");
        append_word(line, *word);
    }
}

bool sp_proc_command(uint32_t pid, uint32_t tid, struct sp_buffer *line)
{
    char text[MAX_COMMAND_BYTES];
    struct path path = task_path(pid, tid, "cmdline");
    size_t size = read_once(path.text, text, sizeof text);
    /* A program that rewrites its title pads it with NULs. */
    if (size > 2 && !text[size - 1] && !text[size - 2] && !text[size - 3])
        while (size && !text[size - 1])
            size--;
    for (char *word = text; word < text + size; word += strlen(word) + 1) {
        sp_buffer_text(line, word == text ? "" : " ");
        append_word(line, word);
    }
    return size;
}

static void unescape_newlines(char *path)
{
    for (char *escape; (escape = strstr(path, "\\012")); path = escape + 1) {
        *escape = '\n';
        memmove(escape + 1, escape + 4, strlen(escape + 4) + 1);
    }
}

/* START-END PERMISSIONS OFFSET DEVICE INODE PATH */
static bool parse_mapping(char *line, bool only_code, struct sp_map_record *map)
{
    char *fields[5];
    for (size_t i = 0; i < SP_COUNT_OF(fields); i++)
        if (!(fields[i] = strsep(&line, " ")))
            return false;
    char *end_text;
    uint64_t start = strtoull(fields[0], &end_text, 16);
    uint64_t end = *end_text == '-' ? strtoull(end_text + 1, NULL, 16) : 0;
    if (end <= start || (only_code && !strchr(fields[1], 'x')))
        return false;
    *map = (struct sp_map_record){.start = start,
                                  .size = end - start,
                                  .offset = strtoull(fields[2], NULL, 16),
                                  .file.inode = strtoull(fields[4], NULL, 10)};
    char *path = line ? line + strspn(line, " ") : NULL;
    if (!path || !*path || sp_starts_with(path, "[anon:")) {
        map->path = "//anon";
        map->offset = start;
        return true;
    }
    unescape_newlines(path);
    map->path = path;
    return strcmp(path, "[vsyscall]") != 0;
}

static bool next_line(char **text, bool only_code, struct sp_map_record *map)
{
    for (char *line; (line = strsep(text, "\n"));)
        if (parse_mapping(line, only_code, map))
            return true;
    return false;
}

bool sp_proc_next_mapping(char **text, struct sp_map_record *map)
{
    return next_line(text, true, map);
}

bool sp_proc_next_region(char **text, struct sp_map_record *map)
{
    return next_line(text, false, map);
}

bool sp_proc_blocked_sample(uint32_t pid, uint32_t tid, uint8_t *stack, size_t stack_size,
                            struct sp_sample_record *sample)
{
    /* NUMBER [ARGUMENT]... SP PC, or "running" */
    char before[256], after[256];
    struct path path = task_path(pid, tid, "syscall");
    const char *pc_text =
        sp_read_small_file(path.text, before, sizeof before) ? strrchr(before, ' ') : NULL;
    const char *sp_text = pc_text ? memrchr(before, ' ', (size_t)(pc_text - before)) : NULL;
    if (!sp_text)
        return false;
    uint64_t sp = strtoull(sp_text, NULL, 16), pc = strtoull(pc_text, NULL, 16);
    ssize_t size = process_vm_readv((pid_t)tid, &(struct iovec){stack, stack_size}, 1,
                                    &(struct iovec){(void *)sp, stack_size}, 1, 0);
    if (size <= 0 || !sp_read_small_file(path.text, after, sizeof after) ||
        strcmp(before, after) != 0)
        return false;
    unsigned sp_number = sp_arch_sp(SP_ARCH_HOST), pc_number = sp_arch_pc(SP_ARCH_HOST);
    *sample = (struct sp_sample_record){
        .cpu = SP_UNKNOWN_CPU,
        .flags = (size_t)size == stack_size ? SP_SAMPLE_COPY_FULL : 0,
        .weight = 1,
        .ip = pc,
        .register_mask = UINT64_C(1) << sp_number | UINT64_C(1) << pc_number,
        .stack = {stack, (size_t)size},
    };
    sample->registers[sp_number] = sp;
    sample->registers[pc_number] = pc;
    /* The number is -1 outside a system call. */
    if (before[0] != '-') {
        unsigned number_at = sp_arch_call_number(SP_ARCH_HOST);
        unsigned argument_at = sp_arch_call_argument(SP_ARCH_HOST);
        char *arguments;
        sample->registers[number_at] = strtoull(before, &arguments, 10);
        sample->registers[argument_at] = strtoull(arguments, NULL, 16);
        sample->register_mask |= UINT64_C(1) << number_at | UINT64_C(1) << argument_at;
    }
    return true;
}
