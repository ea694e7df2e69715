#include "analyze/module/attachments.h"

#include <errno.h>
#include <pthread.h>

#include "formats/base/file.h"
#include "formats/base/interner.h"

#define STORE_NAME "the temporary copy of the attached files"

struct piece {
    uint64_t store_offset, size;
};

struct file {
    SP_VECTOR(struct piece) pieces;
    uint64_t size, total_size;
    bool keep_first; /* it is whole, so the pieces of a second copy are not needed */
};

/* All pieces share one scratch file: there may be more files than descriptors. */
struct sp_attachments {
    pthread_mutex_t lock;
    int store;
    uint64_t store_size;
    struct sp_interner keys;
    SP_VECTOR(struct file) files;
};

struct sp_error *sp_attachments_create(struct sp_attachments **attachments)
{
    SP_TRY_ALLOC(*attachments = calloc(1, sizeof **attachments));
    (*attachments)->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    (*attachments)->store = -1;
    return NULL;
}

void sp_attachments_destroy(struct sp_attachments *attachments)
{
    if (!attachments)
        return;
    SP_FOR_EACH (file, &attachments->files)
        sp_vector_free(&file->pieces);
    sp_vector_free(&attachments->files);
    sp_interner_free(&attachments->keys);
    if (attachments->store >= 0)
        close(attachments->store);
    free(attachments);
}

static struct sp_error *make_key(uint32_t role, const char *name, struct sp_buffer *key)
{
    sp_buffer_varint(key, role);
    sp_buffer_text(key, name);
    return sp_buffer_check(key);
}

static struct sp_error *add(struct sp_attachments *attachments, const struct sp_file_record *piece)
{
    if (piece->role == SP_FILE_CALLGRIND)
        return NULL;
    SP_AUTO_BUFFER struct sp_buffer key = {0};
    uint32_t number;
    SP_TRY(make_key(piece->role, piece->name, &key));
    SP_TRY(sp_vector_reserve(&attachments->files, 1));
    SP_TRY(sp_intern(&attachments->keys, key.data, key.size, &number));
    SP_TRY(sp_vector_resize(&attachments->files, attachments->keys.keys.count));
    struct file *file = &attachments->files.items[number];
    if (!piece->offset) {
        file->keep_first = !sp_file_grows(piece->role) && file->size &&
                           file->size == file->total_size && file->size == piece->total_size;
        if (!file->keep_first)
            file->pieces.count = file->size = 0;
        file->total_size = piece->total_size;
    }
    if (file->keep_first || piece->offset != file->size || !piece->data.size)
        return NULL;

    if (attachments->store < 0)
        SP_TRY(sp_open_scratch(&attachments->store));
    SP_TRY(sp_error_remedy(
        sp_write_all(attachments->store, piece->data.data, piece->data.size, STORE_NAME),
        "set TMPDIR to a directory with more room"));
    SP_TRY(
        sp_vector_push(&file->pieces, (struct piece){attachments->store_size, piece->data.size}));
    attachments->store_size += piece->data.size;
    file->size += piece->data.size;
    return NULL;
}

static struct sp_error *copy_piece(int store, const struct piece *piece, int to)
{
    SP_AUTO_FREE uint8_t *bytes = malloc(piece->size);
    SP_TRY_ALLOC(bytes);
    size_t got;
    SP_TRY(sp_read_at(store, bytes, piece->size, piece->store_offset, &got, STORE_NAME));
    if (got < piece->size)
        return sp_error_os(EIO, "cannot read %s", STORE_NAME);
    return sp_write_all(to, bytes, got, STORE_NAME);
}

static struct sp_error *open_copy(const struct sp_attachments *attachments, enum sp_file_role role,
                                  const char *name, int *fd)
{
    SP_AUTO_BUFFER struct sp_buffer key = {0};
    uint32_t number;
    SP_TRY(make_key(role, name, &key));
    if (!sp_interner_find(&attachments->keys, key.data, key.size, &number))
        return NULL;
    const struct file *file = &attachments->files.items[number];
    if (!file->size || (file->total_size && file->size != file->total_size))
        return NULL;

    SP_AUTO_CLOSE int copy = -1;
    SP_TRY(sp_open_scratch(&copy));
    SP_FOR_EACH (piece, &file->pieces)
        SP_TRY(copy_piece(attachments->store, piece, copy));
    if (lseek(copy, 0, SEEK_SET) != 0)
        return sp_error_os(errno, "cannot read %s", STORE_NAME);
    *fd = SP_TAKE_FD(copy);
    return NULL;
}

struct sp_error *sp_attachments_add(struct sp_attachments *attachments,
                                    const struct sp_file_record *piece)
{
    pthread_mutex_lock(&attachments->lock);
    struct sp_error *error = add(attachments, piece);
    pthread_mutex_unlock(&attachments->lock);
    return error;
}

struct sp_error *sp_attachments_open(const struct sp_attachments *attachments,
                                     enum sp_file_role role, const char *name, int *fd)
{
    *fd = -1;
    if (!attachments)
        return NULL;
    pthread_mutex_t *lock = (pthread_mutex_t *)&attachments->lock;
    pthread_mutex_lock(lock);
    struct sp_error *error = open_copy(attachments, role, name, fd);
    pthread_mutex_unlock(lock);
    return error;
}
