/* What a process had mapped at one moment, and what names its generated code. A snapshot never
 * changes, so any thread may unwind a sample against it while the records go on.
 *
 * Only the thread that follows the records takes and releases references. */
#pragma once

#include "analyze/module/jit.h"
#include "analyze/process/binaries.h"
#include "formats/base/range_map.h"

/* The perf map and jitdump of one process. */
struct sp_shared_jit {
    size_t references;
    struct sp_jit *jit;
};

/* A child also has the code that its ancestors had generated when it was forked. */
struct sp_inherited_jit {
    struct sp_shared_jit *shared;
    int64_t process_id;
    uint64_t until_ns;
};

enum {
    SP_MOST_JIT_GENERATIONS = 16
};

struct sp_process_snapshot {
    size_t references;
    int64_t process_id;
    enum sp_arch arch;
    struct sp_range_map mappings; /* the values are struct sp_binary */
    uint64_t layout;              /* equal only where the mappings are */
    bool mappings_lost;

    enum sp_runtime runtime;
    const char *command; /* NULL if unknown */
    /* A JVM uses the frame pointer as any other register, unless it is told not to. */
    bool may_omit_frame_pointers;
    size_t jit_count;
    struct sp_inherited_jit jits[]; /* its own first */
};

/* Both take NULL. */
void sp_process_snapshot_release(struct sp_process_snapshot *snapshot);
void sp_shared_jit_release(struct sp_shared_jit *shared);

struct sp_generated_code {
    const struct sp_jit_code *code; /* NULL if no map names the address */
    const struct sp_jit *jit;
    int64_t process_id; /* of the one that generated it, which may be an ancestor */
};

struct sp_generated_code sp_find_generated_code(const struct sp_process_snapshot *snapshot,
                                                uint64_t address, uint64_t time_ns);
