/* The kernel's functions, from text in the form of /proc/kallsyms. */
#pragma once

#include "formats/base/buffer.h"
#include "formats/base/vector.h"

enum {
    SP_MAX_KALLSYMS_BYTES = 256 << 20,
};

struct sp_kernel_symbol {
    uint64_t start, size;
    const char *name; /* without its module's */
};

/* A zeroed table is empty. */
struct sp_kallsyms {
    /* Sorted and disjoint, with one name for each address. A function ends at the next symbol of
     * any type, within a bound, so code that is not listed gets no neighbour's name. */
    SP_VECTOR(struct sp_kernel_symbol) symbols;
    /* Of _text, _stext and _etext; 0 for one that is not listed. */
    uint64_t text_address, stext_address, etext_address;
    struct sp_buffer text;
};

/* Parses what the caller has put in `table->text`, and changes that. Malformed lines are skipped,
 * and so are the zero addresses that an ordinary user sees, which leaves the table empty. */
SP_MUST_CHECK struct sp_error *sp_kallsyms_parse(struct sp_kallsyms *table);

/* Reads a file into an empty table and parses it. */
SP_MUST_CHECK struct sp_error *sp_kallsyms_read(const char *path, struct sp_kallsyms *table);

/* The function that holds `address`, or NULL. */
const struct sp_kernel_symbol *sp_kallsyms_find(const struct sp_kallsyms *table, uint64_t address);

void sp_kallsyms_free(struct sp_kallsyms *table);
#define SP_AUTO_KALLSYMS __attribute__((cleanup(sp_kallsyms_free)))
