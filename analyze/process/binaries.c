#include "analyze/process/binaries.h"

#include <inttypes.h>

#include "analyze/module/generated_memory.h"
#include "formats/base/text.h"

static struct sp_error *add(struct sp_binaries *binaries, const struct sp_map_record *mapping)
{
    struct sp_arena *storage = &binaries->storage;
    const struct sp_bytes *build_id = &mapping->file.build_id;
    struct sp_binary *binary = sp_arena_allocate(storage, sizeof *binary);
    SP_TRY_ALLOC(binary);
    binary->number = (uint32_t)binaries->all.count;
    binary->anonymous = sp_is_generated_memory(mapping);
    binary->runtime = sp_runtime_in(mapping->path);
    binary->mapping = *mapping;
    SP_TRY_ALLOC(binary->mapping.path = sp_arena_string(storage, mapping->path));
    SP_TRY_ALLOC(binary->mapping.file.build_id.data =
                     sp_arena_copy(storage, build_id->data, build_id->size));
    return sp_vector_push(&binaries->all, binary);
}

struct sp_error *sp_binaries_intern(struct sp_binaries *binaries,
                                    const struct sp_map_record *mapping, struct sp_binary **binary)
{
    SP_AUTO_BUFFER struct sp_buffer key = {0};
    sp_buffer_varint(&key, mapping->flags);
    sp_buffer_varint(&key, mapping->file.size);
    sp_buffer_varint(&key, mapping->file.mtime_ns);
    /* A file that the user vouches for must fit each mapping. */
    if (mapping->flags & SP_MAP_UNVERIFIED && !mapping->file.size && !mapping->file.build_id.size &&
        !sp_is_generated_memory(mapping))
        sp_buffer_printf(&key, "%" PRIu64 "+%" PRIu64 " ", mapping->offset, mapping->size);
    sp_buffer_text(&key, sp_file_key(&mapping->file).text);
    sp_buffer_byte(&key, 0);
    sp_buffer_text(&key, mapping->path);
    SP_TRY(sp_buffer_check(&key));
    uint32_t number;
    SP_TRY(sp_intern(&binaries->keys, key.data, key.size, &number));
    if (number == binaries->all.count)
        SP_TRY(add(binaries, mapping));
    *binary = binaries->all.items[number];
    return NULL;
}

struct sp_error *sp_binaries_open(struct sp_binaries *binaries, struct sp_binary *binary)
{
    return binary->module || binary->anonymous
               ? NULL
               : sp_module_open(&binaries->search, &binary->mapping, &binary->module);
}

bool sp_binaries_could_use(const struct sp_binaries *binaries, const struct sp_file_record *file)
{
    SP_FOR_EACH (entry, &binaries->all) {
        const struct sp_binary *binary = *entry;
        if (!binary->module)
            continue;
        /* The name of a part of the debug information does not tell whose it is. */
        if (file->role == SP_FILE_DEBUG_PART)
            return true;
        if (!sp_starts_with(file->name, sp_file_key(&binary->mapping.file).text))
            continue;
        const struct sp_module_info *info = sp_module_info(binary->module);
        bool has_dwarf = info->symbols_from && strcmp(info->symbols_from, "dwarf") == 0;
        if (!info->found || (file->role == SP_FILE_DEBUG && !has_dwarf))
            return true;
    }
    return false;
}

void sp_binaries_free(struct sp_binaries *binaries)
{
    SP_FOR_EACH (binary, &binaries->all)
        if ((*binary)->module)
            sp_module_destroy((*binary)->module);
    sp_vector_free(&binaries->all);
    sp_interner_free(&binaries->keys);
    sp_arena_free(&binaries->storage);
}
