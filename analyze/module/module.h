/* A binary that was mapped, and its debug files. A file is used only if it is provably the one that
 * was mapped or, where the recording allows no proof, if the user gave it and it fits the mapping.
 * Once open, a module does not change, and any thread may read it. */
#pragma once

#include "analyze/module/attachments.h"

struct sp_module_search {
    const char *const *debug_directories;
    size_t debug_directory_count;
    const char *sysroot;
    bool debuginfod;
    const struct sp_attachments *attachments;
};

struct sp_module;

/* Finds the files, and reads no more than their headers. A binary that is not found still gives a
 * module. The mapping's place matters only to a file that must fit it. What `search` points to must
 * outlive the module. */
SP_MUST_CHECK struct sp_error *sp_module_open(const struct sp_module_search *search,
                                              const struct sp_map_record *mapping,
                                              struct sp_module **module);
/* The same for a file that the user names, which may be a debug file. It must exist. */
SP_MUST_CHECK struct sp_error *sp_module_open_path(const struct sp_module_search *search,
                                                   const char *path, struct sp_module **module);
void sp_module_destroy(struct sp_module *module);
SP_DEFINE_AUTO(struct sp_module, sp_module_destroy)

struct sp_module_info {
    const char *name;     /* the base name, without " (deleted)" */
    const char *path;     /* as it was mapped, without " (deleted)" */
    const char *build_id; /* in hex, or NULL */
    /* The best that there is: "dwarf", "symtab", "minidebuginfo", "gopclntab" or "dynsym"; else
     * NULL. */
    const char *symbols_from;
    bool found;          /* there is a binary to unwind with */
    const char *problem; /* if not: why, and what to do about it */
    bool is_vouched_for; /* the user gave the binary, and nothing proves that it is the one */
    enum sp_arch arch;
    bool is_64_bit;
    bool has_debug_frame;
    uint64_t entry_address; /* e_entry */
};

const struct sp_module_info *sp_module_info(const struct sp_module *module);

/* The address, as addr2line takes it, of the code at an offset in the file. Where no segment holds
 * the offset, or no file was found, it is the offset itself. */
uint64_t sp_module_address_of(const struct sp_module *module, uint64_t file_offset);

/* Copies the binary's bytes at an address, and returns how many there are, at most `size`. */
size_t sp_module_read(const struct sp_module *module, uint64_t address, void *bytes, size_t size);

/* Whether the address is among the linker's stubs: .plt, .plt.sec, .plt.got or .iplt. */
bool sp_module_in_plt(const struct sp_module *module, uint64_t address);

/* Embed it in a larger struct to give `visit` a context. */
struct sp_module_file_visitor {
    struct sp_error *(*visit)(struct sp_module_file_visitor *visitor, enum sp_file_role role,
                              const char *name, struct sp_bytes contents);
};

/* Visits the binary and every debug file that names its code. Attached under these roles and names,
 * they give the same module on any machine. Two modules may share a file. */
SP_MUST_CHECK struct sp_error *sp_module_each_file(const struct sp_module *module,
                                                   struct sp_module_file_visitor *visitor);
