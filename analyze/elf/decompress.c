#include "analyze/elf/decompress.h"
#include "formats/base/pages.h"

#include <libdeflate.h>
#include <lzma.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "formats/base/cursor.h"
#include "formats/base/text.h"

enum {
    METHOD_ZLIB = 1,
    METHOD_ZSTD = 2,
    /* No real section shrinks more, and a false size must not claim the machine's memory. */
    MOST_EXPANSION = 2048,
    XZ_STEP = 1 << 16,
    XZ_MEMORY_LIMIT = 256 << 20,
};

void sp_section_copies_free(struct sp_section_copies *copies)
{
    SP_FOR_EACH (block, &copies->blocks)
        free(*block);
    sp_vector_free(&copies->blocks);
}

static struct sp_error *expand(uint32_t method, struct sp_bytes from, void *to, size_t size,
                               bool *whole)
{
    sp_populate(to, size);
    if (method == METHOD_ZSTD) {
        size_t result = ZSTD_decompress(to, size, from.data, from.size);
        *whole = result == size;
        return ZSTD_getErrorCode(result) == ZSTD_error_memory_allocation ? sp_error_no_memory()
                                                                         : NULL;
    }
    struct libdeflate_decompressor *decompressor = libdeflate_alloc_decompressor();
    SP_TRY_ALLOC(decompressor);
    *whole = method == METHOD_ZLIB &&
             libdeflate_zlib_decompress(decompressor, from.data, from.size, to, size, NULL) == 0;
    libdeflate_free_decompressor(decompressor);
    return NULL;
}

struct sp_error *sp_section_contents(const struct sp_elf_file *file,
                                     const struct sp_elf_section *section,
                                     struct sp_section_copies *copies, struct sp_bytes *contents)
{
    *contents = (struct sp_bytes){0};
    if (!section)
        return NULL;
    struct sp_cursor cursor = sp_cursor_over(section->stored.data, section->stored.size);
    size_t word = file->is_64_bit ? 8 : 4;
    uint32_t method = METHOD_ZLIB;
    uint64_t size;
    if (section->flags & SHF_COMPRESSED) {
        method = (uint32_t)sp_cursor_integer(&cursor, word);
        size = sp_cursor_integer(&cursor, word);
        sp_cursor_take(&cursor, word);
    } else if (sp_starts_with(section->name, ".zdebug")) {
        sp_cursor_take(&cursor, strlen("ZLIB"));
        size = __builtin_bswap64(sp_cursor_u64(&cursor));
    } else {
        *contents = section->stored;
        return NULL;
    }
    struct sp_bytes packed = {cursor.data + cursor.offset, sp_cursor_left(&cursor)};
    SP_AUTO_FREE uint8_t *block = NULL;
    bool whole = false;
    if (size / MOST_EXPANSION < packed.size) {
        SP_TRY_ALLOC(block = malloc(size + 1));
        SP_TRY(expand(method, packed, block, size, &whole));
        sp_elf_file_release(file, packed);
    }
    if (!whole) {
        copies->damaged = true;
        return NULL;
    }
    SP_TRY(sp_vector_push(&copies->blocks, block));
    *contents = (struct sp_bytes){SP_TAKE(block), size};
    return NULL;
}

static lzma_ret expand_xz(struct sp_bytes packed, struct sp_buffer *out)
{
    lzma_stream stream = LZMA_STREAM_INIT;
    lzma_ret result = lzma_stream_decoder(&stream, XZ_MEMORY_LIMIT, 0);
    stream.next_in = packed.data;
    stream.avail_in = packed.size;
    while (result == LZMA_OK && out->size / MOST_EXPANSION < packed.size) {
        stream.next_out = sp_buffer_room(out, XZ_STEP);
        stream.avail_out = XZ_STEP;
        result = stream.next_out ? lzma_code(&stream, LZMA_FINISH) : LZMA_MEM_ERROR;
        out->size += XZ_STEP - stream.avail_out;
    }
    lzma_end(&stream);
    return result;
}

struct sp_error *sp_open_minidebuginfo(const struct sp_elf_file *file,
                                       struct sp_section_copies *copies, struct sp_elf_file **inner)
{
    *inner = NULL;
    const struct sp_elf_section *section = sp_elf_file_section(file, ".gnu_debugdata");
    if (!section)
        return NULL;
    SP_AUTO_BUFFER struct sp_buffer image = {0};
    lzma_ret result = expand_xz(section->stored, &image);
    if (result == LZMA_MEM_ERROR)
        return sp_error_no_memory();
    if (result != LZMA_STREAM_END) {
        copies->damaged = true;
        return NULL;
    }
    SP_TRY(sp_vector_push(&copies->blocks, image.data));
    return sp_elf_file_over((struct sp_bytes){SP_TAKE(image.data), image.size}, inner);
}
