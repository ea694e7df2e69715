#include "recorder/agent/program.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "recorder/agent/calls.h"

static bool is_regular(const char *path, struct stat *status)
{
    status->st_mode = status->st_uid = status->st_gid = 0;
    return sp_syscall(newfstatat, AT_FDCWD, path, status) == 0 && S_ISREG(status->st_mode);
}

bool sp_is_executable(const char *path)
{
    struct stat status;
    return is_regular(path, &status) && sp_syscall(faccessat, AT_FDCWD, path, X_OK) == 0;
}

static bool try_directory(const char *directory, size_t length, const char *name, char *found)
{
    size_t name_size = strlen(name) + 1;
    if (length + 1 + name_size > PATH_MAX)
        return false;
    memcpy(found, directory, length);
    if (length)
        found[length++] = '/';
    memcpy(found + length, name, name_size);
    return sp_is_executable(found);
}

bool sp_find_program(const char *name, const char *search_path, char found[PATH_MAX])
{
    if (*strchrnul(name, '/'))
        return try_directory("", 0, name, found);
    for (const char *directory = search_path ? search_path : "/bin:/usr/bin";;) {
        const char *end = strchrnul(directory, ':');
        if (try_directory(directory, end - directory, name, found))
            return true;
        if (!*end)
            return false;
        directory = end + 1;
    }
}

static bool read_at(long fd, void *data, size_t size, uint64_t offset)
{
    memset(data, 0, size);
    return sp_syscall(pread64, fd, data, size, offset) == (long)size;
}

static bool has_go_note(long fd, const Elf64_Phdr *segment)
{
    enum {
        MOST_BYTES = 1024
    };
    struct {
        Elf64_Nhdr header;
        char name[4];
    } note;
    for (uint64_t at = 0; at < segment->p_filesz && at < MOST_BYTES &&
                          read_at(fd, &note, sizeof note, segment->p_offset + at);) {
        if (note.header.n_namesz == 4 && strncmp(note.name, "Go", sizeof "Go") == 0)
            return true;
        at += sizeof note.header + ((note.header.n_namesz + 3ul) & ~3ul) +
              ((note.header.n_descsz + 3ul) & ~3ul);
    }
    return false;
}

static enum sp_obstacle elf_obstacle(long fd, const Elf64_Ehdr *header)
{
    if (header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_machine != SP_ARCH_HOST)
        return SP_OBSTACLE_FOREIGN;
    enum sp_obstacle obstacle = SP_OBSTACLE_STATIC;
    Elf64_Phdr segment;
    for (unsigned i = 0; i < header->e_phnum; i++) {
        if (!read_at(fd, &segment, sizeof segment, header->e_phoff + i * sizeof segment))
            return SP_OBSTACLE_NONE;
        if (segment.p_type == PT_NOTE && has_go_note(fd, &segment))
            return SP_OBSTACLE_GO;
        if (segment.p_type == PT_INTERP)
            obstacle = SP_OBSTACLE_NONE;
    }
    return obstacle;
}

static bool changes_identity(const struct stat *status)
{
    return (status->st_mode & S_ISUID && status->st_uid != sp_syscall(getuid)) ||
           (status->st_mode & S_ISGID && status->st_gid != sp_syscall(getgid));
}

static const char *interpreter_of(char *script)
{
    char *start = script + 2;
    while (*start == ' ' || *start == '\t')
        start++;
    char *end = start;
    while ((unsigned char)*end > ' ')
        end++;
    *end = '\0';
    return start;
}

enum sp_obstacle sp_program_obstacle(const char *path)
{
    enum {
        MOST_INTERPRETERS = 4
    };
    union {
        Elf64_Ehdr elf;
        char text[256];
    } start;
    struct stat status;
    for (unsigned depth = 0; depth <= MOST_INTERPRETERS && is_regular(path, &status); depth++) {
        enum sp_obstacle obstacle = SP_OBSTACLE_NONE;
        long fd = sp_syscall(openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
        memset(&start, 0, sizeof start);
        if (fd >= 0) {
            read_at(fd, &start, sizeof start - 1, 0);
            if (strncmp(start.text, ELFMAG, SELFMAG) == 0)
                obstacle = elf_obstacle(fd, &start.elf);
            sp_syscall(close, fd);
        }
        if (strncmp(start.text, "#!", 2) != 0)
            return !obstacle && changes_identity(&status) ? SP_OBSTACLE_SETUID : obstacle;
        path = interpreter_of(start.text);
    }
    return SP_OBSTACLE_NONE;
}

static uint64_t limit_of(int resource)
{
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    sp_syscall(prlimit64, 0, resource, NULL, &limit);
    return limit.rlim_cur;
}

uint64_t sp_memory_limit(void)
{
    uint64_t address_space = limit_of(RLIMIT_AS), data = limit_of(RLIMIT_DATA);
    return address_space < data ? address_space : data;
}

bool sp_has_tight_memory(void)
{
    /* Above this, the agent's tens of megabytes make no difference. */
    return sp_memory_limit() < UINT64_C(8) << 30;
}
