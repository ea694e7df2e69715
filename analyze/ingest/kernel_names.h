/* The kernel frames of one run. Their names come with the input, and are given at its end, or at
 * a checkpoint.
 *
 * Where the kernel lies is a secret, so no address of it reaches the database. A named frame has
 * its offset in its symbol. A nameless one has its offset in its page, which is not randomized,
 * after a serial number. */
#pragma once

#include <pthread.h>

#include "analyze/ingest/namer.h"
#include "analyze/source/source.h"
#include "formats/base/map.h"

struct sp_kernel_frame {
    uint64_t address;
    uint32_t location_id;
    struct sp_given_name *name;
};

/* Zeroed but for the first group of fields, it is ready. */
struct sp_kernel_frames {
    struct sp_catalog *catalog;
    struct sp_namer *namer;
    const struct sp_run_row *run; /* addresses change with each boot */
    /* Tells frames apart in place of their address. It starts at the last stored frame's id, which
     * no serial of an earlier analysis has passed. */
    int64_t *last_serial;
    bool is_threaded;

    uint32_t module_id;       /* set it before the first frame */
    struct sp_source *source; /* the input that is being read */

    struct sp_map location_by_address;
    SP_VECTOR(struct sp_kernel_frame) waiting;
    SP_VECTOR(uint64_t) nameless; /* the addresses of this input that no symbol covered */
    struct sp_sink sink;
    SP_VECTOR(struct sp_kernel_symbol_record) symbols;
    bool symbols_sorted;
    struct sp_arena symbol_names;

    bool search_started, thread_running;
    pthread_t thread;
    struct sp_error *search_error;
};

/* Leaves it zeroed. */
void sp_kernel_frames_free(struct sp_kernel_frames *kernel);

SP_MUST_CHECK struct sp_error *sp_kernel_add_symbol(struct sp_kernel_frames *kernel,
                                                    const struct sp_kernel_symbol_record *symbol);

SP_MUST_CHECK struct sp_error *sp_kernel_locate(struct sp_kernel_frames *kernel, uint64_t address,
                                                uint32_t *location_id);

/* The name of the symbol that covers the address, or NULL. Only for an input that carries its own
 * symbols, and until the next is added. */
SP_MUST_CHECK struct sp_error *sp_kernel_symbol_name(struct sp_kernel_frames *kernel,
                                                     uint64_t address, const char **name);

/* Whether the symbol would have named a frame that has been left without a name. */
bool sp_kernel_has_nameless(const struct sp_kernel_frames *kernel,
                            const struct sp_kernel_symbol_record *symbol);

/* Names the frames that wait, by the symbols so far. */
SP_MUST_CHECK struct sp_error *sp_kernel_name_frames(struct sp_kernel_frames *kernel);
/* The same, and forgets the symbols. Call it before the source is destroyed. */
SP_MUST_CHECK struct sp_error *sp_kernel_end_input(struct sp_kernel_frames *kernel);
