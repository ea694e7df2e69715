#include "recorder/agent/symbols.h"

#include <link.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>

#include "recorder/agent/calls.h"

#pragma weak _r_debug                                        /* glibc's */
extern struct r_debug *_dl_debug_addr __attribute__((weak)); /* musl's */

static const struct link_map *last_at_startup;
static const struct sp_redirection *redirections;
static size_t redirection_count;

struct tables {
    const Elf64_Sym *symbols;
    const char *names;
    const Elf64_Half *versions;
    const uint32_t *gnu_hash, *hash;
};

static struct tables tables_of(const struct link_map *object)
{
    struct tables tables = {0};
    for (const Elf64_Dyn *entry = object->l_ld; entry && entry->d_tag != DT_NULL; entry++) {
        /* glibc relocates these in place, where it can write. */
        Elf64_Addr address = entry->d_un.d_ptr;
        const void *table = (void *)(address < object->l_addr ? address + object->l_addr : address);
        if (entry->d_tag == DT_SYMTAB)
            tables.symbols = table;
        else if (entry->d_tag == DT_STRTAB)
            tables.names = table;
        else if (entry->d_tag == DT_VERSYM)
            tables.versions = table;
        else if (entry->d_tag == DT_GNU_HASH)
            tables.gnu_hash = table;
        else if (entry->d_tag == DT_HASH)
            tables.hash = table;
    }
    return tables;
}

static bool defines(const struct tables *tables, uint32_t index, const char *name)
{
    enum {
        OLD_VERSION = 0x8000
    };
    const Elf64_Sym *symbol = &tables->symbols[index];
    return symbol->st_shndx != SHN_UNDEF &&
           !(tables->versions && tables->versions[index] & OLD_VERSION) &&
           strcmp(tables->names + symbol->st_name, name) == 0;
}

static uint32_t search_gnu_hash(const struct tables *tables, const char *name)
{
    uint32_t hash = 5381;
    for (const char *letter = name; *letter; letter++)
        hash = hash * 33 + (unsigned char)*letter;
    uint32_t bucket_count = tables->gnu_hash[0], first_hashed = tables->gnu_hash[1];
    const uint32_t *buckets = tables->gnu_hash + 4 + 2 * tables->gnu_hash[2];
    const uint32_t *chains = buckets + bucket_count;
    for (uint32_t index = bucket_count ? buckets[hash % bucket_count] : 0; index; index++) {
        if (defines(tables, index, name))
            return index;
        if (chains[index - first_hashed] & 1)
            break;
    }
    return 0;
}

static uint32_t search_all(const struct tables *tables, const char *name)
{
    for (uint32_t index = 1; tables->hash && index < tables->hash[1]; index++)
        if (defines(tables, index, name))
            return index;
    return 0;
}

static const Elf64_Sym *symbol_in(const struct link_map *object, const char *name)
{
    struct tables tables = tables_of(object);
    if (!tables.symbols || !tables.names)
        return NULL;
    uint32_t index = tables.gnu_hash ? search_gnu_hash(&tables, name) : search_all(&tables, name);
    return index ? &tables.symbols[index] : NULL;
}

static void *find_in(const struct link_map *object, const char *name)
{
    const Elf64_Sym *symbol = symbol_in(object, name);
    if (!symbol)
        return NULL;
    void *address = (void *)(object->l_addr + symbol->st_value);
    if (ELF64_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC)
        return ((void *(*)(uint64_t, void *))address)(0, NULL);
    for (size_t i = 0; i < redirection_count; i++)
        if (address == redirections[i].replacement)
            return redirections[i].original;
    return address;
}

static const struct link_map *first_object(void)
{
    const struct r_debug *volatile glibc = &_r_debug;
    return (glibc ? glibc : _dl_debug_addr)->r_map;
}

void sp_note_startup_libraries(void)
{
    for (const struct link_map *object = first_object(); object; object = object->l_next)
        last_at_startup = object;
}

void *sp_find_symbol(const char *name, enum sp_symbol_search search)
{
    const struct link_map *object = first_object();
    void *found = NULL;
    for (; object && object->l_ld != _DYNAMIC; object = object->l_next)
        if (search == SP_BEFORE_AGENT && !found)
            found = find_in(object, name);
    if (search == SP_BEFORE_AGENT || !object)
        return found;
    while ((object != last_at_startup || search == SP_AFTER_AGENT) && (object = object->l_next)) {
        void *here = find_in(object, name);
        if (search == SP_WITH_MALLOC ? find_in(object, "malloc") != NULL
                                     : here && search != SP_LAST_LOADED)
            return here;
        found = here ? here : found;
    }
    return found;
}

/* The segment at the start of a library, which has its headers and its symbol table. */
static const Elf64_Phdr *first_segment(const struct link_map *object)
{
    const Elf64_Ehdr *header = (void *)object->l_addr;
    const Elf64_Phdr *segments = (void *)(object->l_addr + header->e_phoff);
    for (unsigned i = 0; i < header->e_phnum; i++)
        if (segments[i].p_type == PT_LOAD)
            return &segments[i];
    return NULL;
}

void sp_redirect_libc(struct sp_redirection *list, size_t count)
{
    const struct link_map *libc = first_object();
    while (libc && !symbol_in(libc, "gnu_get_libc_version"))
        libc = libc->l_next;
    const Elf64_Phdr *segment = libc && libc->l_addr ? first_segment(libc) : NULL;
    if (!segment || segment->p_vaddr || segment->p_flags & PF_W)
        return;
    for (struct sp_redirection *entry = list; entry < list + count; entry++) {
        const Elf64_Sym *symbol = symbol_in(libc, entry->name);
        entry->original = sp_find_symbol(entry->name, SP_AFTER_AGENT);
        if ((uintptr_t)symbol - libc->l_addr >= segment->p_filesz ||
            (uintptr_t)entry->original != libc->l_addr + symbol->st_value)
            return;
    }
    /* Code stays executable throughout: a security policy might not let it become so again. */
    int protection = segment->p_flags & PF_X ? PROT_READ | PROT_EXEC : PROT_READ;
    if (sp_syscall(protect_library, libc->l_addr, segment->p_filesz, protection | PROT_WRITE) != 0)
        return;
    redirections = list;
    redirection_count = count;
    for (const struct sp_redirection *entry = list; entry < list + count; entry++) {
        Elf64_Sym *symbol = (Elf64_Sym *)symbol_in(libc, entry->name);
        symbol->st_value = (uintptr_t)entry->replacement - libc->l_addr;
    }
    sp_syscall(protect_library, libc->l_addr, segment->p_filesz, protection);
}
