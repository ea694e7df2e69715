#include "formats/spool/record.h"

#include <inttypes.h>
#include <stdio.h>

#include "formats/base/text.h"

struct sp_key sp_file_key(const struct sp_file_identity *file)
{
    struct sp_key key = {""};
    if (file->build_id.size)
        sp_format_hex(key.text, file->build_id.data,
                      SP_MIN(file->build_id.size, SP_MAX_BUILD_ID_SIZE));
    else if (file->size || file->mtime_ns || file->inode)
        snprintf(key.text, sizeof key.text, "%" PRIu64 "-%" PRIu64 "-%" PRIu64, file->size,
                 file->mtime_ns, file->inode);
    return key;
}

struct sp_key sp_process_key(uint32_t pid, uint64_t start_ns)
{
    struct sp_key key;
    snprintf(key.text, sizeof key.text, "%" PRIu32 "-%" PRIu64, pid, start_ns);
    return key;
}
