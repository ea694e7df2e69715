#include "analyze/cli/output_file.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <zlib.h>

#include "analyze/cli/commands.h"
#include "formats/base/file.h"
#include "formats/base/staged_file.h"
#include "formats/base/text.h"
#include "formats/spool/chunk.h"

enum {
    /* Enough for the first line of folded stacks, however deep. */
    HEAD_SIZE = 1 << 20,
    SIGNATURE_SIZE = 4096,
    SQLITE_APPLICATION_ID_OFFSET = 68,
};

/* How our text formats begin, as patterns for fnmatch. */
static const struct {
    const char *kind, *pattern;
} signatures[] = {
    {"html", "<!doctype html>*Content-Security-Policy*<title>spoolprof*"},
    {"svg", "<?xml *<svg *.faint{*.inlined{*"},
    {"speedscope", "{\"$schema\":\"https://www.speedscope.app/*\"exporter\":\"spoolprof*"},
    {"firefox", "{\"meta\":{\"version\":*\"preprocessedProfileVersion\":*"},
    {"json", "{\"version\":[0-9],\n\"runs\":*"},
    {"jsonl", "{\"recording_id\":\"*"},
    {"callgrind", "# callgrind format\n*creator: spoolprof*"},
    {"diff", "*: * before, * after*\nBefore: *"},
    {"diff", "cost,event,unit,per,before,after,*"},
    {"diff", "{\"before\":\n  {\"profile\": *"},
    {"budget report", "Budget [PFU]*: * of * kept*"},
    {"budget report", "[*][*]Budget [PFU]*: * of * kept*"},
    {"budget report", "result,measure,measured,limit,*"},
    {"budget report", "?\n  {\"result\": \"*\", \"measure\": *"},
};

static bool holds_at(struct sp_bytes head, size_t offset, const void *bytes, size_t size)
{
    return head.size >= offset + size && memcmp(head.data + offset, bytes, size) == 0;
}

/* Each whole line ends with a space and a number. */
static bool is_folded(const char *text)
{
    const char *line = text;
    for (const char *end = strchr(line, '\n'); end; end = strchr(line, '\n')) {
        const char *number = end;
        while (number > line && isdigit((uint8_t)number[-1]))
            number--;
        if (number == end || number == line || number[-1] != ' ')
            return false;
        line = end + 1;
    }
    return line > text;
}

static const char *kind_of_text(char *text)
{
    bool folded = is_folded(text);
    text[strnlen(text, SIGNATURE_SIZE)] = '\0';
    for (size_t i = 0; i < SP_COUNT_OF(signatures); i++) {
        if (fnmatch(signatures[i].pattern, text, 0) == 0)
            return signatures[i].kind;
    }
    return folded ? "folded" : "text";
}

/* Ours opens its table of strings with "" and "samples". */
static struct sp_error *check_for_pprof(struct sp_bytes head, bool *is_pprof)
{
    static const char opening[] = "\x32\x00\x32\x07samples";
    uint8_t start[sizeof opening - 1] = {0};
    z_stream stream = {.next_in = (uint8_t *)head.data,
                       .avail_in = (unsigned)head.size,
                       .next_out = start,
                       .avail_out = sizeof start};
    SP_TRY_ALLOC(inflateInit2(&stream, MAX_WBITS + 16) == Z_OK);
    inflate(&stream, Z_SYNC_FLUSH);
    inflateEnd(&stream);
    *is_pprof = memcmp(start, opening, sizeof start) == 0;
    return NULL;
}

static struct sp_error *find_kind(const char *path, const char **kind)
{
    static const char sqlite_magic[] = "SQLite format 3";
    SP_AUTO_CLOSE int fd = sp_open_regular(AT_FDCWD, path, NULL);
    if (fd < 0)
        return sp_error_os(errno, "cannot tell what %s holds", path);
    SP_AUTO_FREE char *text = malloc(HEAD_SIZE + 1);
    SP_TRY_ALLOC(text);
    struct sp_bytes head = {.data = (const uint8_t *)text};
    SP_TRY(sp_read_at(fd, text, HEAD_SIZE, 0, &head.size, path));
    text[head.size] = '\0';
    bool is_pprof;
    SP_TRY(check_for_pprof(head, &is_pprof));

    if (is_pprof)
        *kind = "pprof";
    else if (holds_at(head, 0, sp_spool_magic, SP_MARKER_SIZE))
        *kind = "spool";
    else if (holds_at(head, 0, sqlite_magic, sizeof sqlite_magic) &&
             holds_at(head, SQLITE_APPLICATION_ID_OFFSET, "SPRF", strlen("SPRF")))
        *kind = "database";
    else if (strlen(text) == head.size)
        *kind = kind_of_text(text);
    else
        *kind = "binary";
    return NULL;
}

static struct sp_error *require_kind(const char *path, const char *kind)
{
    const char *found = "";
    SP_TRY(find_kind(path, &found));
    if (strcmp(found, kind) != 0)
        return sp_error_new("%s is another kind of file: %s, not our %s", path, found, kind);
    return NULL;
}

static bool has_content(const char *path)
{
    struct stat status;
    return strcmp(path, "-") != 0 && stat(path, &status) == 0 && S_ISREG(status.st_mode) &&
           status.st_size > 0;
}

struct sp_error *sp_check_output_kind(const char *path, const char *kind)
{
    if (!has_content(path))
        return NULL;
    return sp_error_remedy(require_kind(path, kind), "name another, or replace it with --force");
}

static bool stat_input(const char *input, struct stat *status)
{
    int result = strcmp(input, "-") == 0 ? fstat(STDIN_FILENO, status) : stat(input, status);
    return result == 0 && S_ISREG(status->st_mode);
}

bool sp_input_is_file(const char *input, const char *path)
{
    struct stat first, second;
    return stat_input(input, &first) && stat(path, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

struct sp_error *sp_check_backup(const char *path, const char *kind, const char *const *inputs,
                                 size_t input_count, bool force)
{
    if (!has_content(path))
        return NULL;
    SP_AUTO_BUFFER struct sp_buffer name = {0};
    sp_buffer_printf(&name, "%s" SP_BACKUP_SUFFIX, path);
    const char *backup = sp_buffer_string(&name);
    SP_TRY_ALLOC(backup);
    for (size_t i = 0; i < input_count; i++) {
        if (sp_input_is_file(inputs[i], backup))
            return sp_error_new("the earlier %s would become %s, which is an input; rename one",
                                path, backup);
    }
    struct stat status;
    if (force || stat(backup, &status) != 0 || (S_ISREG(status.st_mode) && status.st_size == 0))
        return NULL;
    return sp_error_remedy(
        sp_error_context(require_kind(backup, kind), "cannot keep the earlier %s", path),
        "move it away, or replace it with --force");
}

static bool share_directory(const char *first, const char *second)
{
    const char *paths[] = {first, second};
    struct stat status[2];
    for (size_t i = 0; i < SP_COUNT_OF(paths); i++) {
        char directory[PATH_MAX];
        snprintf(directory, sizeof directory, "%.*s.", (int)(basename(paths[i]) - paths[i]),
                 paths[i]);
        if (stat(directory, &status[i]) != 0)
            return false;
    }
    return status[0].st_dev == status[1].st_dev && status[0].st_ino == status[1].st_ino;
}

struct sp_error *sp_check_json_name(const char *json, const char *database)
{
    if (!sp_starts_with(basename(json), basename(database)) || !share_directory(json, database))
        return NULL;
    const char *suffix = basename(json) + strlen(basename(database));
    if (strcmp(suffix, SP_BACKUP_SUFFIX) == 0)
        return sp_error_usage("--json %s: that is where an earlier database is kept", json);
    if (strcmp(suffix, "-journal") == 0 || strcmp(suffix, "-wal") == 0 ||
        strcmp(suffix, "-shm") == 0)
        return sp_error_usage("--json %s: SQLite needs that name for the database", json);
    return NULL;
}

mode_t sp_mode_for_inputs(const char *const *inputs, size_t input_count)
{
    const mode_t readable_by_all = S_IRGRP | S_IROTH;
    for (size_t i = 0; i < input_count; i++) {
        struct stat status;
        if (!stat_input(inputs[i], &status) ||
            (status.st_mode & readable_by_all) != readable_by_all)
            return 0600;
    }
    return 0666;
}

void sp_notice_if_exposed(const char *path, mode_t mode)
{
    struct stat status;
    if (!(mode & S_IROTH) && has_content(path) && stat(path, &status) == 0 &&
        status.st_mode & S_IROTH)
        sp_cli_notice("%s keeps its mode, so anyone may read it, though not its input", path);
}
