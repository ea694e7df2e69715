/* The kernel frames of one run. Their names come with the input, and are given at its end.
 *
 * Where the kernel lies is a secret, so no address of it reaches the database. A named frame has
 * its offset in its symbol. A nameless one has its offset in its page, which is not randomized,
 * after a serial number. */
#pragma once

#include <pthread.h>

#include "analyze/source/source.h"
#include "analyze/store/catalog.h"
#include "formats/base/map.h"

struct sp_kernel_frame {
    uint64_t address;
    uint32_t location_id;
};

/* Zeroed but for the first group of fields, it is ready. */
struct sp_kernel_names {
    struct sp_catalog *catalog;
    int64_t run_id; /* addresses change with each boot */
    bool threaded;

    const char *release;
    uint32_t module_id;       /* set it before the first frame */
    struct sp_source *source; /* the input that is being read */

    struct sp_map location_by_address;
    SP_VECTOR(struct sp_kernel_frame) nameless;
    struct sp_sink sink;
    SP_VECTOR(struct sp_kernel_symbol_record) symbols;
    bool symbols_sorted;
    struct sp_arena symbol_names;

    bool search_started, thread_running;
    pthread_t thread;
    struct sp_error *search_error;
};

void sp_kernel_names_free(struct sp_kernel_names *kernel);

SP_MUST_CHECK struct sp_error *sp_kernel_add_symbol(struct sp_kernel_names *kernel,
                                                    const struct sp_kernel_symbol_record *symbol);

SP_MUST_CHECK struct sp_error *sp_kernel_locate(struct sp_kernel_names *kernel, uint64_t address,
                                                uint32_t *location_id);

/* Names the frames that the input brought. Call it before the source is destroyed. */
SP_MUST_CHECK struct sp_error *sp_kernel_end_input(struct sp_kernel_names *kernel);
