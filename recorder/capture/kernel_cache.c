#include "recorder/capture/kernel_cache.h"

#include <fcntl.h>
#include <stdio.h>

#include "formats/base/file.h"
#include "recorder/capture/cache.h"
#include "recorder/target/proc.h"

#define CACHE_NAME "kernel-symbols-1"

enum {
    PIECE_SIZE = 4096,
    /* Only per-CPU variables are listed before _stext. */
    LATEST_STEXT = 256 << 10,
};

/* The file has this, the functions by address, and their names, each with its NUL. */
struct kernel_cache_header {
    char boot_id[40];
    uint32_t text_size, function_count, names_size;
};

struct cached_function {
    uint32_t offset, size, name_offset;
};

static bool succeeded(struct sp_error *error)
{
    bool is_success = error == NULL;
    sp_error_destroy(error);
    return is_success;
}

static bool read_boot_id(struct kernel_cache_header *header)
{
    return sp_read_small_file("/proc/sys/kernel/random/boot_id", header->boot_id,
                              sizeof header->boot_id) &&
           header->boot_id[0];
}

/* 0 if addresses are hidden from us. */
static uint64_t read_stext_address(void)
{
    SP_AUTO_KALLSYMS struct sp_kallsyms start = {0};
    SP_AUTO_CLOSE int fd = sp_open_regular(AT_FDCWD, SP_KALLSYMS_PATH, NULL);
    while (fd >= 0 && start.text.size < LATEST_STEXT) {
        char piece[PIECE_SIZE];
        ssize_t size = read(fd, piece, sizeof piece);
        if (size <= 0)
            break;
        sp_buffer_append(&start.text, piece, (size_t)size);
        const char *text = sp_buffer_string(&start.text);
        if (!text || strstr(text, " _stext\n"))
            break;
    }
    return succeeded(sp_kallsyms_parse(&start)) ? start.stext_address : 0;
}

static bool read_cache(struct sp_buffer *contents)
{
    SP_AUTO_CLOSE int directory = -1;
    if (!succeeded(sp_cache_open_root(&directory)))
        return false;
    struct stat status;
    SP_AUTO_CLOSE int fd = sp_open_regular(directory, CACHE_NAME, &status);
    if (fd < 0 || status.st_uid != geteuid() || status.st_size > SP_MAX_KALLSYMS_BYTES)
        return false;
    uint8_t *room = sp_buffer_room(contents, (size_t)status.st_size);
    return room &&
           succeeded(sp_read_at(fd, room, (size_t)status.st_size, 0, &contents->size, CACHE_NAME));
}

bool sp_kernel_cache_load(struct sp_kallsyms *table)
{
    struct kernel_cache_header now = {0};
    struct kernel_cache_header header;
    uint64_t stext_address = read_stext_address();
    struct sp_buffer *file = &table->text;
    if (!stext_address || !read_boot_id(&now) || !read_cache(file) || file->size < sizeof header)
        return false;
    memcpy(&header, file->data, sizeof header);
    uint64_t names_at =
        sizeof header + (uint64_t)header.function_count * sizeof(struct cached_function);
    if (memcmp(header.boot_id, now.boot_id, sizeof now.boot_id) != 0 || !header.function_count ||
        names_at + header.names_size != file->size || file->data[file->size - 1] != 0)
        return false;

    if (!succeeded(sp_vector_reserve(&table->symbols, header.function_count)))
        return false;
    const char *names = (const char *)file->data + names_at;
    uint64_t previous_end = 0;
    for (size_t at = sizeof header; at < names_at; at += sizeof(struct cached_function)) {
        struct cached_function function;
        memcpy(&function, file->data + at, sizeof function);
        if (function.offset < previous_end || function.name_offset >= header.names_size)
            return false;
        previous_end = (uint64_t)function.offset + function.size;
        table->symbols.items[table->symbols.count++] = (struct sp_kernel_symbol){
            stext_address + function.offset, function.size, names + function.name_offset};
    }
    table->stext_address = stext_address;
    table->etext_address = stext_address + header.text_size;
    return true;
}

/* It appears whole or not at all, so any number of recorders may write it at once. */
static void write_cache(const struct kernel_cache_header *header, const struct sp_buffer *functions,
                        const struct sp_buffer *names)
{
    SP_AUTO_CLOSE int directory = -1;
    if (!succeeded(sp_cache_open_root(&directory)))
        return;
    char part[64];
    snprintf(part, sizeof part, CACHE_NAME ".%d", getpid());
    SP_AUTO_CLOSE int fd = openat(directory, part, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return;
    bool is_whole = succeeded(sp_write_all(fd, header, sizeof *header, part)) &&
                    succeeded(sp_write_all(fd, functions->data, functions->size, part)) &&
                    succeeded(sp_write_all(fd, names->data, names->size, part));
    if (!is_whole || renameat(directory, part, directory, CACHE_NAME) != 0)
        unlinkat(directory, part, 0);
}

void sp_kernel_cache_store(const struct sp_kallsyms *table, uint64_t limit)
{
    uint64_t text_size = table->etext_address - table->stext_address;
    struct kernel_cache_header header = {.text_size = (uint32_t)text_size};
    if (!table->stext_address || text_size > UINT32_MAX || !read_boot_id(&header))
        return;

    SP_AUTO_BUFFER struct sp_buffer functions = {0};
    SP_AUTO_BUFFER struct sp_buffer names = {0};
    SP_FOR_EACH (symbol, &table->symbols) {
        if (symbol->start < table->stext_address || symbol->start >= table->etext_address)
            continue;
        struct cached_function function = {(uint32_t)(symbol->start - table->stext_address),
                                           (uint32_t)symbol->size, (uint32_t)names.size};
        sp_buffer_append(&functions, &function, sizeof function);
        sp_buffer_append(&names, symbol->name, strlen(symbol->name) + 1);
        header.function_count++;
    }
    header.names_size = (uint32_t)names.size;
    if (succeeded(sp_buffer_check(&functions)) && succeeded(sp_buffer_check(&names)) &&
        sizeof header + functions.size + names.size <= limit)
        write_cache(&header, &functions, &names);
}
