/* Each file is taken as soon as it is closed, because after an exec Callgrind uses the same names
 * again. A process is known from its log, and has been counted once its last file has come. */
#include "recorder/backend/callgrind/callgrind.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/inotify.h>

#include "formats/base/clock.h"
#include "formats/base/file.h"
#include "formats/base/map.h"
#include "formats/base/text.h"
#include "formats/spool/callgrind_marks.h"
#include "recorder/backend/callgrind/command.h"
#include "recorder/backend/preload/library.h"

enum {
    LONGEST_NAME = 64,
    LONGEST_MESSAGE = 600,
    /* The line "totals:" has a number for each of Callgrind's events. */
    LONGEST_LAST_LINE = 1024,
};

/* What is known of a process's current program. */
enum process_flag {
    HAS_LOG = 1,
    HAS_FILE = 2,
    REPEATS_PARENT = 4, /* no file was written ahead of its fork */
};

struct callgrind_backend {
    struct sp_backend backend;
    const char *path;
    DIR *directory;
    struct sp_agent_library agent;
    struct sp_map uncounted;  /* from a pid to its flags */
    uint64_t unclaimed_files; /* were written early, and no fork has followed */
    bool has_pauses, has_regions, owes_pause_note;
    bool has_started, is_last_round, has_loss, has_survivor;

    _Alignas(struct inotify_event) char changes[4096];
    size_t changes_size, changes_offset;

    int fd; /* of the file that is being passed on, or -1 */
    char name[LONGEST_NAME];
    uint64_t offset, size;
    char subject[LONGEST_NAME]; /* of a note */
    uint32_t ended_pid;         /* whose log is due, or 0 */

    struct sp_record record;
    char piece[SP_MAX_FILE_PIECE];
};

static struct callgrind_backend *callgrind_of(struct sp_backend *backend)
{
    return SP_CONTAINER_OF(backend, struct callgrind_backend, backend);
}

static struct sp_error *follow_command(struct sp_backend *backend, pid_t pid, char *const *command,
                                       char ***environment)
{
    (void)command;
    struct callgrind_backend *self = callgrind_of(backend);
    if (self->agent.path) {
        const char *others = getenv("LD_PRELOAD");
        SP_AUTO_BUFFER struct sp_buffer libraries = {0};
        sp_buffer_text(&libraries, self->agent.path);
        if (others)
            sp_buffer_printf(&libraries, ":%s", others);
        SP_TRY_ALLOC(sp_buffer_string(&libraries) &&
                     setenv("LD_PRELOAD", sp_buffer_string(&libraries), 1) == 0);
        if (self->has_regions)
            SP_TRY_ALLOC(setenv(SP_COUNTED_REGIONS_VARIABLE,
                                self->has_pauses ? SP_COUNTED_WITH_PAUSES : SP_COUNTED_THROUGHOUT,
                                1) == 0);
        *environment = environ;
    }
    return sp_map_set(&self->uncounted, (uint32_t)pid, 0);
}

/* Called once the command runs. Callgrind's files name their own events. */
static struct sp_error *describe(struct sp_backend *backend, struct sp_sink *sink)
{
    (void)sink;
    callgrind_of(backend)->has_started = true;
    return NULL;
}

static struct sp_error *begin_round(struct sp_backend *backend, uint64_t before_ns, bool last)
{
    (void)before_ns;
    callgrind_of(backend)->is_last_round = last;
    return NULL;
}

/* NULL if there is none for now. */
static const struct inotify_event *next_change(struct callgrind_backend *self)
{
    if (self->changes_offset == self->changes_size) {
        ssize_t size = read(self->backend.wake_fd, self->changes, sizeof self->changes);
        if (size <= 0)
            return NULL;
        self->changes_size = (size_t)size;
        self->changes_offset = 0;
    }
    const struct inotify_event *change = (void *)(self->changes + self->changes_offset);
    self->changes_offset += sizeof *change + change->len;
    return change;
}

static bool ends_with_totals(int fd, uint64_t size)
{
    char tail[LONGEST_LAST_LINE + 1] = "";
    uint64_t length = SP_MIN(size, LONGEST_LAST_LINE);
    return pread(fd, tail, length, (off_t)(size - length)) > 0 && strstr(tail, "\ntotals:") &&
           sp_ends_with(tail, "\n");
}

/* False unless the file is there, and whole. */
static bool begin_file(struct callgrind_backend *self, const char *name)
{
    struct stat status;
    SP_AUTO_CLOSE int fd = sp_open_regular(dirfd(self->directory), name, &status);
    if (fd < 0 || !ends_with_totals(fd, (uint64_t)status.st_size))
        return false;
    unlinkat(dirfd(self->directory), name, 0);
    snprintf(self->name, sizeof self->name, "%.63s", name);
    self->fd = SP_TAKE_FD(fd);
    self->offset = 0;
    self->size = (uint64_t)status.st_size;
    return true;
}

static void set_note(struct callgrind_backend *self, enum sp_severity severity, const char *kind,
                     uint32_t pid, const char *advice)
{
    snprintf(self->subject, sizeof self->subject, "process %u", pid);
    self->record = (struct sp_record){.type = SP_RECORD_NOTE,
                                      .note = {severity, kind, self->subject, advice, 0}};
}

/* While it is paused, Callgrind sees no fork or exec coming, and the agent has made up for that. */
static void note_unseen(struct callgrind_backend *self, uint32_t pid)
{
    if (self->has_pauses)
        return;
    set_note(self, SP_SEVERITY_WARNING, "uncounted_process", pid,
             "Valgrind did not see its fork or exec coming, so counts are repeated or lost; "
             "the program must call libc for those, and not be both static and stripped");
    self->has_loss = true;
}

/* Valgrind opens a log when a process begins, and again for each program that it runs. */
static struct sp_error *take_log_change(struct callgrind_backend *self, uint32_t mask, uint32_t pid)
{
    struct sp_map_entry *process = sp_map_find(&self->uncounted, pid);
    if (!process && mask & IN_CREATE) {
        if (!self->unclaimed_files)
            return sp_map_set(&self->uncounted, pid, REPEATS_PARENT);
        self->unclaimed_files--;
        return sp_map_set(&self->uncounted, pid, 0);
    }
    if (!process || !(mask & IN_OPEN))
        return NULL;
    bool is_exec = process->value & HAS_LOG;
    if (is_exec && !(process->value & (HAS_FILE | REPEATS_PARENT)))
        note_unseen(self, pid);
    if (is_exec)
        process->value = 0;
    process->value |= HAS_LOG;
    return NULL;
}

/* Such a file says nothing of a fork or exec to come. */
static bool ends_at_mark(struct callgrind_backend *self)
{
    ssize_t size = pread(self->fd, self->piece, sizeof self->piece - 1, 0);
    self->piece[SP_MAX(size, 0)] = 0;
    return strstr(self->piece, "Request: " SP_MARK_LABEL_PREFIX);
}

static void take_closed_file(struct callgrind_backend *self, const char *name)
{
    char *suffix;
    uint32_t pid = (uint32_t)strtoul(name + strlen(SP_CALLGRIND_FILE_PREFIX), &suffix, 10);
    bool is_last = !*suffix;
    /* The last file is also made empty, ahead of time. Any other must have been overwritten. */
    if (!begin_file(self, name)) {
        if (!is_last)
            self->has_loss = true;
        return;
    }
    if (is_last)
        self->ended_pid = pid;
    else if (ends_at_mark(self))
        return;
    else
        self->unclaimed_files++;
    struct sp_map_entry *process = sp_map_find(&self->uncounted, pid);
    if (process && process->value & REPEATS_PARENT)
        note_unseen(self, pid);
    if (process)
        process->value = HAS_LOG | HAS_FILE;
}

static struct sp_error *take_change(struct callgrind_backend *self,
                                    const struct inotify_event *change)
{
    if (change->mask & IN_Q_OVERFLOW)
        self->has_loss = true;
    if (!change->len)
        return NULL;
    const char *name = change->name;
    if (sp_starts_with(name, SP_VALGRIND_LOG_PREFIX))
        return take_log_change(self, change->mask,
                               (uint32_t)strtoul(name + strlen(SP_VALGRIND_LOG_PREFIX), NULL, 10));
    if (change->mask & IN_CLOSE_WRITE && sp_starts_with(name, SP_CALLGRIND_FILE_PREFIX))
        take_closed_file(self, name);
    return NULL;
}

static struct sp_error *read_piece(struct callgrind_backend *self)
{
    size_t size;
    SP_TRY(sp_read_at(self->fd, self->piece, sizeof self->piece, self->offset, &size, self->name));
    self->record = (struct sp_record){.type = SP_RECORD_FILE,
                                      .file = {SP_FILE_CALLGRIND,
                                               self->name,
                                               self->offset,
                                               self->size,
                                               {(const uint8_t *)self->piece, size}}};
    self->offset += size;
    if (self->offset >= self->size || !size)
        close(SP_TAKE_FD(self->fd));
    return NULL;
}

/* Makes a note of the start of the process's log, if that has any text. */
static void take_log(struct callgrind_backend *self, uint32_t pid)
{
    snprintf(self->name, sizeof self->name, SP_VALGRIND_LOG_PREFIX "%u", pid);
    SP_AUTO_CLOSE int fd = sp_open_regular(dirfd(self->directory), self->name, NULL);
    unlinkat(dirfd(self->directory), self->name, 0);
    char *text = self->piece;
    ssize_t size = read(fd, text, sizeof self->piece - 1);
    if (size <= 0)
        return;
    text[size] = 0;
    const char *failure = strstr(text, "unhandled instruction");
    if (!failure)
        failure = strcasestr(text, "valgrind: ");
    /* The process has then not done all its work, whatever its parent makes of that. */
    if (failure) {
        self->has_loss = true;
        text += failure - text;
    }
    text[strnlen(text, LONGEST_MESSAGE)] = 0;
    for (char *at = strchr(text, '\n'); at; at = strchr(at, '\n'))
        *at = ' ';
    set_note(self, failure ? SP_SEVERITY_WARNING : SP_SEVERITY_INFO, "valgrind", pid, text);
}

static void note_uncounted(struct callgrind_backend *self, uint32_t pid)
{
    const char *advice = "Valgrind left no last counts of it, so the totals are too low; it was "
                         "killed with SIGKILL, or Valgrind failed";
    if (kill((pid_t)pid, 0) == 0) {
        self->has_survivor = true;
        advice = "it had not ended when the recording did, so the totals are too low; make the "
                 "command wait for it";
    }
    set_note(self, SP_SEVERITY_WARNING, "uncounted_process", pid, advice);
    self->has_loss = true;
    self->ended_pid = pid;
}

/* Takes one step, which may set the record. `*is_idle` says that none was left. */
static struct sp_error *step(struct callgrind_backend *self, bool *is_idle)
{
    if (self->owes_pause_note) {
        self->owes_pause_note = false;
        self->record = (struct sp_record){.type = SP_RECORD_NOTE,
                                          .note = {SP_SEVERITY_INFO, "paused_counts", "",
                                                   "stacks begin at sp_resume's caller", 0}};
        return NULL;
    }
    if (self->fd >= 0)
        return read_piece(self);
    if (self->ended_pid) {
        sp_map_remove(&self->uncounted, self->ended_pid);
        take_log(self, self->ended_pid);
        self->ended_pid = 0;
        return NULL;
    }
    const struct inotify_event *change = next_change(self);
    if (change)
        return take_change(self, change);
    if (self->is_last_round && self->uncounted.count) {
        note_uncounted(self, (uint32_t)sp_map_next(&self->uncounted, NULL)->key);
    } else if (self->is_last_round && self->has_loss) {
        self->record = (struct sp_record){.type = SP_RECORD_GAP, .gap.reason = SP_GAP_DAMAGED};
        self->has_loss = false;
    } else {
        *is_idle = true;
    }
    return NULL;
}

static struct sp_error *next(struct sp_backend *backend, struct sp_record **record)
{
    struct callgrind_backend *self = callgrind_of(backend);
    self->record.type = 0;
    bool is_idle = false;
    while (!self->record.type && !is_idle)
        SP_TRY(step(self, &is_idle));
    *record = is_idle ? NULL : &self->record;
    return NULL;
}

static bool cpu_time(struct sp_backend *backend, uint64_t *total_ns)
{
    (void)backend;
    *total_ns = 0;
    return false;
}

static void stop(struct sp_backend *backend, uint64_t command_cpu_time_ns)
{
    (void)backend, (void)command_cpu_time_ns;
}

static void remove_directory(struct callgrind_backend *self)
{
    for (const struct dirent *entry = readdir(self->directory); entry;
         entry = readdir(self->directory))
        unlinkat(dirfd(self->directory), entry->d_name, 0);
    rmdir(self->path);
}

/* Valgrind ends a program whose files it cannot make, so the directory stays for one that runs on.
 */
static void destroy(struct sp_backend *backend)
{
    struct callgrind_backend *self = callgrind_of(backend);
    SP_MAP_FOR_EACH (entry, &self->uncounted)
        if (self->has_started && kill((pid_t)entry->key, 0) == 0)
            self->has_survivor = true;
    if (self->directory && !self->has_survivor)
        remove_directory(self);
    if (self->directory)
        closedir(self->directory);
    sp_close_at_scope_end(&self->fd);
    sp_close_at_scope_end(&backend->wake_fd);
    sp_agent_library_close(&self->agent);
    sp_map_free(&self->uncounted);
    free(self);
}

static struct sp_error *prepare(struct callgrind_backend *self)
{
    if (mkdir(self->path, 0700) != 0)
        return sp_error_os(errno, "cannot create %s", self->path);
    self->directory = opendir(self->path);
    if (!self->directory)
        return sp_error_os(errno, "cannot open %s", self->path);
    /* The openings in between also keep the kernel from merging two closings of one name. */
    self->backend.wake_fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (self->backend.wake_fd < 0 || inotify_add_watch(self->backend.wake_fd, self->path,
                                                       IN_CREATE | IN_OPEN | IN_CLOSE_WRITE) < 0)
        return sp_error_os(errno, "cannot watch %s with inotify", self->path);
    if (self->has_pauses || self->has_regions)
        return sp_agent_library_install(SP_HOOKS_NONE, &self->agent);
    return NULL;
}

struct sp_error *sp_callgrind_backend_create(const char *directory, bool paused, bool regions,
                                             struct sp_backend **backend)
{
    static const struct sp_backend_operations operations = {.follow_command = follow_command,
                                                            .describe = describe,
                                                            .begin_round = begin_round,
                                                            .next = next,
                                                            .cpu_time = cpu_time,
                                                            .stop = stop,
                                                            .destroy = destroy};
    struct callgrind_backend *new = calloc(1, sizeof *new);
    SP_TRY_ALLOC(new);
    new->backend =
        (struct sp_backend){.operations = &operations,
                            .traits = {.name = SP_CALLGRIND_BACKEND, .reports_command_lines = true},
                            .wake_fd = -1,
                            .longest_interval_ns = SP_NS_PER_SECOND};
    new->path = directory;
    new->has_pauses = paused;
    new->has_regions = regions;
    new->owes_pause_note = paused;
    new->fd = -1;
    new->agent = (struct sp_agent_library){.memory_fd = -1, .directory_fd = -1};
    struct sp_error *error = prepare(new);
    if (error)
        destroy(&new->backend);
    else
        *backend = &new->backend;
    return error;
}
