/* The distinct code addresses that stacks pass through, each with its compiled rule. Sites in files
 * are shared by every process that maps the file. */
#pragma once

#include "analyze/module/symbol_table.h"
#include "analyze/process/tasks.h"
#include "analyze/unwind/rule.h"

/* What precedes a return address, which tells a real one from a planted or a stray one. */
enum sp_arrival {
    SP_ARRIVAL_UNCHECKED,
    SP_ARRIVAL_CALL, /* or the code cannot be read */
    SP_ARRIVAL_SIGNAL_RETURN,
    SP_ARRIVAL_COROUTINE_END,
    SP_ARRIVAL_OTHER,
};

struct sp_site {
    struct sp_rule rule;
    uint32_t tag;    /* the caller's, and 0 at first */
    uint8_t arrival; /* at the address after this one */
    bool in_signal_return : 1, near_entry : 1, is_agent : 1;
    bool is_jit : 1;
    /* For a file, as addr2line takes it. For generated code, the address at run time. */
    uint64_t address;
    struct sp_binary *binary;
    /* Generated code only. `code` is NULL without a name, and lives as long as the process. */
    const struct sp_jit_code *code;
};

enum {
    SP_RECENT_SITE_BITS = 14
};

struct sp_recent_site {
    uint64_t address, layout;
    struct sp_site *site;
};

/* Zeroed, it is empty. */
struct sp_sites {
    struct sp_recent_site recent[1 << SP_RECENT_SITE_BITS];
    SP_VECTOR(struct sp_site_table *) tables; /* by binary */
    struct sp_map generated;
    struct sp_arena storage;
};

void sp_sites_free(struct sp_sites *sites);

/* Where and when an address is looked up. */
struct sp_scene {
    struct sp_sites *sites;
    struct sp_tasks *tasks;
    struct sp_process *process;
    uint64_t time_ns;
};

static inline struct sp_recent_site *sp_recent_site(struct sp_sites *sites, uint64_t address)
{
    return &sites->recent[address * 0x9e3779b97f4a7c15 >> (64 - SP_RECENT_SITE_BITS)];
}

SP_MUST_CHECK struct sp_error *sp_site_look_up(const struct sp_scene *scene, uint64_t address,
                                               struct sp_site **site);

/* `*site` is NULL if no code is mapped at the address. */
SP_MUST_CHECK static inline struct sp_error *sp_site_at(const struct sp_scene *scene,
                                                        uint64_t address, struct sp_site **site)
{
    const struct sp_recent_site *recent = sp_recent_site(scene->sites, address);
    if (SP_UNLIKELY(recent->address != address || recent->layout != scene->process->layout))
        return sp_site_look_up(scene, address, site);
    *site = recent->site;
    return NULL;
}

/* NULL if the site's code cannot be read, or is of a kind that cannot be unwound. */
const struct sp_architecture *sp_site_architecture(const struct sp_site *site);
const struct sp_architecture *sp_architecture_of(enum sp_arch arch);

/* Reads up to `before` bytes below `address` and `after` bytes from it on, into `buffer`. */
struct sp_code sp_site_code(const struct sp_site *site, uint64_t address, size_t before,
                            size_t after, uint8_t *buffer);

/* Sets `site->arrival`. */
void sp_site_check_arrival(struct sp_site *site);

/* The symbol that covers a site in a file, or NULL. The first call for a file is slow. */
SP_MUST_CHECK struct sp_error *sp_site_symbol(struct sp_sites *sites, const struct sp_site *site,
                                              const struct sp_symbol **symbol);
