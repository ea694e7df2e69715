#include "analyze/store/sqlite_file.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>

#include "formats/base/file.h"

SP_DEFINE_AUTO(sqlite3, sqlite3_close)

struct side_name {
    char text[PATH_MAX + sizeof "-journal"];
};

int sp_sqlite_open(const char *path, const char *parameters, int flags, sqlite3 **handle)
{
    /* The count of SQLite's memory takes a global lock. This fails harmlessly once it has begun. */
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
    SP_AUTO_BUFFER struct sp_buffer uri = {0};
    sp_buffer_text(&uri, path[0] == '/' ? "file:" : "file:./");
    for (const char *next = path; *next; next++)
        sp_buffer_printf(&uri, "%%%02x", (unsigned char)*next);
    sp_buffer_printf(&uri, "?%s", parameters);
    *handle = NULL;
    if (!sp_buffer_string(&uri))
        return SQLITE_NOMEM;
    return sqlite3_open_v2(sp_buffer_string(&uri), handle,
                           flags | SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX, NULL);
}

bool sp_is_sqlite_file(const char *path)
{
    static const char magic[] = "SQLite format 3";
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return false;
    SP_AUTO(sqlite3_close) sqlite3 *handle = NULL;
    sqlite3_file *file;
    char start[sizeof magic];
    return sp_sqlite_open(path, "", SQLITE_OPEN_READONLY, &handle) == SQLITE_OK &&
           sqlite3_file_control(handle, "main", SQLITE_FCNTL_FILE_POINTER, &file) == SQLITE_OK &&
           file->pMethods->xRead(file, start, sizeof start, 0) == SQLITE_OK &&
           memcmp(start, magic, sizeof magic) == 0;
}

static struct side_name side_name(const char *path, const char *suffix)
{
    struct side_name name;
    snprintf(name.text, sizeof name.text, "%s%s", path, suffix);
    return name;
}

/* Whether its first word, under `mask`, is SQLite's `mark`, or is not written yet. */
static bool has_mark(const char *name, uint32_t mark, uint32_t mask)
{
    SP_AUTO_CLOSE int fd = sp_open_regular(AT_FDCWD, name, NULL);
    if (fd < 0)
        return errno == ENOENT || errno == EACCES;
    uint32_t word = 0;
    return pread(fd, &word, sizeof word, 0) >= 0 && (word == 0 || (word & mask) == mark);
}

/* While there is a log, the index may hold locks of this process, and must not be opened. */
static bool is_log_index(const char *name, off_t size, bool has_log)
{
    enum {
        VERSION = 3007000,
        SIZE_AT_FIRST = 3,
        SIZE_STEP = 4096
    };
    if (!has_log)
        return has_mark(name, VERSION, UINT32_MAX);
    return size == SIZE_AT_FIRST || size % SIZE_STEP == 0;
}

struct sp_side_files sp_find_side_files(const char *path)
{
    struct sp_side_files found = {0};
    struct stat status;
    struct side_name name = side_name(path, "-wal");
    if (lstat(name.text, &status) == 0) {
        found.has_log = true;
        if (S_ISREG(status.st_mode) && has_mark(name.text, htobe32(0x377f0682), ~htobe32(1)))
            found.log_has_changes = status.st_size > 0;
        else
            found.foreign = "-wal";
    }
    name = side_name(path, "-journal");
    if (lstat(name.text, &status) == 0) {
        found.has_journal = true;
        if (S_ISREG(status.st_mode) && has_mark(name.text, htobe32(0xd9d505f9), UINT32_MAX))
            found.journal_has_changes = status.st_size > 0;
        else
            found.foreign = "-journal";
    }
    name = side_name(path, "-shm");
    if (lstat(name.text, &status) == 0 &&
        !(S_ISREG(status.st_mode) && is_log_index(name.text, status.st_size, found.has_log)))
        found.foreign = "-shm";
    return found;
}

struct sp_error *sp_check_side_files(const char *path)
{
    const char *suffix = sp_find_side_files(path).foreign;
    if (!suffix)
        return NULL;
    return sp_error_new("%s%s is not SQLite's, which needs that name and would destroy it; rename "
                        "it, or choose another --db",
                        path, suffix);
}

struct sp_error *sp_check_journal(const char *path)
{
    /* Only a journal that names another file ends with these bytes. */
    static const uint8_t magic[] = {0xd9, 0xd5, 0x05, 0xf9, 0x20, 0xa1, 0x63, 0xd7};
    const struct side_name journal = side_name(path, "-journal");
    struct stat status;
    SP_AUTO_CLOSE int fd = sp_open_regular(AT_FDCWD, journal.text, &status);
    uint8_t end[sizeof magic];
    if (fd < 0 || pread(fd, end, sizeof end, status.st_size - (off_t)sizeof end) != sizeof end ||
        memcmp(end, magic, sizeof magic) != 0)
        return NULL;
    return sp_error_new("%s is part of an unfinished change to several databases; if you trust it, "
                        "read the database once with sqlite3",
                        journal.text);
}

void sp_sqlite_recover(const char *path)
{
    SP_AUTO(sqlite3_close) sqlite3 *handle = NULL;
    if (sp_sqlite_open(path, "", SQLITE_OPEN_READWRITE, &handle) == SQLITE_OK)
        sqlite3_exec(handle, "PRAGMA user_version", NULL, NULL, NULL);
}

int sp_sqlite_copy(sqlite3 *from, sqlite3 *to)
{
    sqlite3_backup *backup = sqlite3_backup_init(to, "main", from, "main");
    if (!backup)
        return sqlite3_errcode(to);
    int stepped = sqlite3_backup_step(backup, -1);
    int finished = sqlite3_backup_finish(backup);
    return stepped == SQLITE_DONE ? finished : stepped;
}
