/* A perf.data file, in file or pipe mode, and what it says about itself. It does not change once it
 * is open, so any thread may read it. */
#pragma once

#include "formats/base/arena.h"
#include "formats/base/interner.h"
#include "formats/base/map.h"
#include "formats/perf_event/parser.h"

/* The records that perf adds to the kernel's. */
enum sp_perf_user_record {
    SP_PERF_RECORD_ATTR = 64,
    SP_PERF_RECORD_TRACING_DATA = 66,
    SP_PERF_RECORD_BUILD_ID = 67,
    SP_PERF_RECORD_FINISHED_ROUND = 68,
    SP_PERF_RECORD_AUXTRACE = 71,
    SP_PERF_RECORD_THREAD_MAP = 73,
    SP_PERF_RECORD_EVENT_UPDATE = 78,
    SP_PERF_RECORD_FEATURE = 80,
    SP_PERF_RECORD_COMPRESSED = 81,
    SP_PERF_RECORD_COMPRESSED2 = 83,
};

struct sp_perf_event {
    struct perf_event_attr attr;
    struct sp_perf_layout layout;        /* its `event` is the index here, but see core_kinds.h */
    const char *name;                    /* as perf wrote it, or NULL */
    bool has_parts, on_one_kind_of_core; /* on a hybrid CPU */
};

/* Build IDs by path. A zeroed table is empty. It borrows the IDs from the file. */
struct sp_perf_build_ids {
    struct sp_interner paths;
    SP_VECTOR(struct sp_bytes) ids;
};

/* Where the kernel was in memory. All zero if perf was not allowed to know. */
struct sp_perf_kernel {
    uint64_t start, size;
    uint64_t anchor_address; /* of _text, or of _stext */
    bool anchor_is_stext, has_modules;
    struct sp_bytes build_id;
};

struct sp_perf_file {
    struct sp_bytes bytes; /* the whole file, mapped */
    struct sp_bytes data;  /* its records */
    bool is_unfinished;    /* perf never completed the header, or the file was cut */

    SP_VECTOR(struct sp_perf_event) events; /* at least one */
    struct sp_map event_by_id;
    enum sp_arch arch;
    bool is_by_cpu; /* the events count whatever runs on their CPU, as with -a */

    const char *host, *release, *arch_name; /* "" if unknown */
    SP_VECTOR(const char *) perf_arguments;
    const char *first_program; /* the name of an exec at the start, or "" */
    struct sp_perf_build_ids build_ids;
    struct sp_perf_kernel kernel;
    uint64_t last_sample_ns;                  /* 0 if unknown */
    uint64_t reference_ns, reference_unix_ns; /* one moment on both clocks; 0 if unknown */
    /* From the events and the first sample: a growing file, and its copies, keep it. */
    uint8_t id[SP_RECORDING_ID_SIZE];

    struct sp_arena arena;
};

/* `fd` is a regular file of `size` bytes, and is not kept. */
SP_MUST_CHECK struct sp_error *sp_perf_file_open(int fd, uint64_t size, struct sp_perf_file **file);
void sp_perf_file_destroy(struct sp_perf_file *file);
SP_DEFINE_AUTO(struct sp_perf_file, sp_perf_file_destroy)

/* The event that wrote a kernel record. NULL for a sample of an event that the file lacks. */
const struct sp_perf_event *sp_perf_file_event_of(const struct sp_perf_file *file,
                                                  struct sp_bytes record);

/* Some kernels leave the build-ID flag on an MMAP2 record after they wrote it for another
 * recorder's event, though this one holds a device and an inode. Gives that inode, if so. */
bool sp_perf_map_has_leaked_flag(const struct sp_perf_event *event, struct sp_bytes record,
                                 uint64_t *inode);

/* Takes a record of the build-ID feature, or an SP_PERF_RECORD_BUILD_ID. */
SP_MUST_CHECK struct sp_error *sp_perf_build_ids_add(struct sp_perf_build_ids *table,
                                                     struct sp_bytes record);
/* Empty if the path has none, or several. */
struct sp_bytes sp_perf_build_ids_find(const struct sp_perf_build_ids *table, const char *path);
void sp_perf_build_ids_free(struct sp_perf_build_ids *table);
