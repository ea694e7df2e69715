/* Names for code addresses, in two steps. Link with `pkg-config --libs spoolprof`.
 *
 * A normalizer turns the addresses of a live process into files and offsets. That is cheap and
 * reads no debug information. A resolver names those, at any later time and on any machine that has
 * the binaries or their debug files.
 *
 * A function that fails returns NULL or -1, and sets `*error` to a message that the caller frees
 * with free(), or to NULL if memory has run out. `error` may be NULL.
 *
 * One thread at a time may use a handle. Different handles may be used at once. */
#ifndef SPOOLPROF_SYMBOLIZE_H
#define SPOOLPROF_SYMBOLIZE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* An executable or a shared library. It is plain data: store it, or fill one in yourself. A file is
 * used only if it has the build ID or, without one, the size and time. With none of them, whatever
 * is at `path` is used. */
struct sp_code_file {
    const char *path;        /* may be NULL if there is a build ID */
    const char *build_id;    /* in hex, or NULL */
    uint64_t size, mtime_ns; /* 0 if unknown */
};

struct sp_code_address {
    const struct sp_code_file *file; /* NULL if it is in no file's code, as generated code is */
    /* From where the file was loaded: the number that nm shows and addr2line takes. Without a file,
     * the address itself. */
    uint64_t offset;
};

struct sp_frame {
    const char *function;  /* demangled; MODULE+0xSTART if the code has no name */
    const char *signature; /* with the parameters; NULL for a C name */
    const char *symbol;    /* the raw name, or NULL */
    const char *module;    /* the binary's base name, or NULL */
    const char *file;      /* the source file, or NULL */
    const char *kind;      /* "user"; in a profile also "kernel", "jit" or "python" */
    uint64_t offset;       /* in the module */
    uint32_t line;         /* 0 if unknown */
    bool is_inlined;       /* into the next frame */
};

struct sp_normalizer;

/* `pid` is 0 for the calling process. */
struct sp_normalizer *sp_normalizer_create(pid_t pid, char **error);
void sp_normalizer_destroy(struct sp_normalizer *normalizer);

/* Fills in `count` results. Each call reads the process's mappings anew, so pass many addresses at
 * once. The files live as long as the normalizer, and equal ones have equal pointers. For a return
 * address, pass one less, to get the line of the call. */
int sp_normalize(struct sp_normalizer *normalizer, const uint64_t *addresses, size_t count,
                 struct sp_code_address *results, char **error);

struct sp_resolver;

struct sp_resolution {
    const struct sp_frame *frames; /* innermost first */
    size_t frame_count;            /* 0 if the file is not to be had */
    const char *problem;           /* what is missing, and the remedy; else NULL */
};

/* `options` is NULL, or words that end in NULL: sp-analyze's --debug-dir DIR, --sysroot DIR and
 * --debuginfod. A resolver keeps what it has read of every file, until it is destroyed. */
struct sp_resolver *sp_resolver_create(const char *const *options, char **error);
void sp_resolver_destroy(struct sp_resolver *resolver);

/* Fills in `count` results. Their frames last until the next sp_resolve, and all strings as long as
 * the resolver. */
int sp_resolve(struct sp_resolver *resolver, const struct sp_code_address *addresses, size_t count,
               struct sp_resolution *results, char **error);

/* Finds where the functions with this symbol, demangled name or signature start. Returns how many
 * there are, and stores the lowest `capacity` offsets in order. */
ssize_t sp_resolver_find(struct sp_resolver *resolver, const struct sp_code_file *file,
                         const char *name, uint64_t *offsets, size_t capacity, char **error);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
