#include "analyze/module/jit.h"

#include <elf.h>
#include <errno.h>

#include "formats/base/arena.h"
#include "formats/base/file.h"
#include "formats/jit/layout.h"
#include "formats/jit/names.h"
#include "formats/jit/symbols.h"

/* Sorted by start, these form a search tree: the middle of each span is its root. */
struct node {
    struct sp_jit_code code;
    const struct sp_jit_symbol *symbol;
    const char *script;    /* NULL unless it has lines */
    uint64_t furthest_end; /* in the span */
};

struct sp_jit {
    enum sp_arch arch;
    struct sp_buffer perf_map, jitdump;
    sp_jit_symbols symbols;
    struct node *nodes;
    struct sp_arena scripts;
};

void sp_jit_destroy(struct sp_jit *jit)
{
    if (!jit)
        return;
    sp_buffer_free(&jit->perf_map);
    sp_buffer_free(&jit->jitdump);
    free(jit->symbols.items);
    free(jit->nodes);
    sp_arena_free(&jit->scripts);
    free(jit);
}
SP_DEFINE_AUTO(struct sp_jit, sp_jit_destroy)

static struct sp_error *read_attachment(const struct sp_attachments *attachments,
                                        enum sp_file_role role, uint32_t pid, uint64_t start_ns,
                                        struct sp_buffer *contents)
{
    SP_AUTO_CLOSE int fd = -1;
    SP_TRY(sp_attachments_open(attachments, role, sp_process_key(pid, start_ns).text, &fd));
    if (fd < 0)
        SP_TRY(sp_attachments_open(attachments, role, sp_process_key(pid, 0).text, &fd));
    if (fd < 0)
        return NULL;
    struct stat status;
    if (fstat(fd, &status) != 0)
        return sp_error_os(errno, "cannot read a saved JIT file");
    size_t size = SP_MIN((size_t)status.st_size, SP_MAX_JIT_FILE_SIZE);
    SP_TRY_ALLOC(sp_buffer_room(contents, size));
    return sp_read_at(fd, contents->data, size, 0, &contents->size, "a saved JIT file");
}

static int compare_by_start(const void *left, const void *right)
{
    const struct sp_jit_code *a = left, *b = right;
    return a->start != b->start ? SP_COMPARE(a->start, b->start) : SP_COMPARE(a->number, b->number);
}

static uint64_t link_tree(struct node *nodes, size_t count)
{
    if (!count)
        return 0;
    struct node *root = &nodes[count / 2];
    uint64_t left = link_tree(nodes, count / 2), right = link_tree(root + 1, (count - 1) / 2);
    uint64_t below = SP_MAX(left, right);
    return root->furthest_end = SP_MAX(below, root->code.start + root->code.size);
}

static struct sp_error *index_symbols(struct sp_jit *jit, size_t first_from_jitdump)
{
    SP_TRY_ALLOC(jit->nodes = calloc(jit->symbols.count, sizeof *jit->nodes));
    for (size_t i = 0; i < jit->symbols.count; i++) {
        const struct sp_jit_symbol *symbol = &jit->symbols.items[i];
        struct sp_bytes script = sp_jit_script_in(symbol->name).path;
        if (symbol->lines.size && script.size)
            SP_TRY_ALLOC(jit->nodes[i].script =
                             sp_arena_copy(&jit->scripts, script.data, script.size));
        jit->nodes[i].symbol = symbol;
        jit->nodes[i].code = (struct sp_jit_code){.start = symbol->start,
                                                  .size = symbol->size,
                                                  .number = (uint32_t)i,
                                                  .name = symbol->name,
                                                  .from_jitdump = i >= first_from_jitdump};
    }
    qsort(jit->nodes, jit->symbols.count, sizeof *jit->nodes, compare_by_start);
    link_tree(jit->nodes, jit->symbols.count);
    return NULL;
}

struct sp_error *sp_jit_open(const struct sp_attachments *attachments, uint32_t pid,
                             uint64_t start_ns, enum sp_arch arch, struct sp_jit **jit)
{
    *jit = NULL;
    SP_AUTO(sp_jit_destroy) struct sp_jit *new = calloc(1, sizeof *new);
    SP_TRY_ALLOC(new);
    new->arch = arch;
    SP_TRY(read_attachment(attachments, SP_FILE_PERF_MAP, pid, start_ns, &new->perf_map));
    SP_TRY(read_attachment(attachments, SP_FILE_JITDUMP, pid, start_ns, &new->jitdump));
    SP_TRY(sp_perf_map_parse((char *)new->perf_map.data, new->perf_map.size, &new->symbols));
    size_t from_perf_map = new->symbols.count;
    SP_TRY(
        sp_jitdump_parse((struct sp_bytes){new->jitdump.data, new->jitdump.size}, &new->symbols));
    if (!new->symbols.count)
        return NULL;
    SP_TRY(index_symbols(new, from_perf_map));
    *jit = SP_TAKE(new);
    return NULL;
}

/* Of the code that has been at an address, the latest before the sample is right. Runtimes report
 * some code only after it has begun to run, so failing that, the first after the sample is. */
static bool is_better(const struct node *node, const struct node *than, uint64_t time_ns)
{
    uint64_t time = node->symbol->time_ns, other_time = than->symbol->time_ns;
    bool earlier = time <= time_ns;
    if (earlier != (other_time <= time_ns))
        return earlier;
    if (node->code.from_jitdump != than->code.from_jitdump)
        return node->code.from_jitdump;
    if (time != other_time)
        return earlier == (time > other_time);
    return node->code.number > than->code.number;
}

static const struct node *search(const struct node *nodes, size_t count, uint64_t address,
                                 uint64_t time_ns, const struct node *best)
{
    while (count && nodes[count / 2].furthest_end > address) {
        const struct node *root = &nodes[count / 2];
        if (root->code.start <= address) {
            if (address - root->code.start < root->code.size &&
                (!best || is_better(root, best, time_ns)))
                best = root;
            best = search(root + 1, (count - 1) / 2, address, time_ns, best);
        }
        count /= 2;
    }
    return best;
}

const struct sp_jit_code *sp_jit_find(const struct sp_jit *jit, uint64_t address, uint64_t time_ns)
{
    const struct node *best = search(jit->nodes, jit->symbols.count, address, time_ns, NULL);
    return best ? &best->code : NULL;
}

static const struct node *node_of(const struct sp_jit_code *code)
{
    return SP_CONTAINER_OF(code, const struct node, code);
}

void sp_jit_source_line(const struct sp_jit_code *code, uint64_t address, const char **file,
                        uint32_t *line)
{
    sp_jit_symbol_line(node_of(code)->symbol, address, file, line);
    if (*line && !*file)
        *file = node_of(code)->script;
}

#define SECTION_NAMES "\0.shstrtab\0.eh_frame"

struct image_start {
    Elf64_Ehdr header;
    Elf64_Shdr unused, names_section, frame_section;
    char names[24];
};

struct sp_error *sp_jit_unwind_image(const struct sp_jit *jit, const struct sp_jit_code *code,
                                     struct sp_buffer *image)
{
    struct sp_bytes eh_frame = node_of(code)->symbol->eh_frame;
    const uint32_t terminator = 0;
    if (!eh_frame.size)
        return NULL;
    const struct image_start start = {
        .header = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB,
                               EV_CURRENT},
                   .e_type = ET_DYN,
                   .e_machine = jit->arch,
                   .e_version = EV_CURRENT,
                   .e_shoff = sizeof(Elf64_Ehdr),
                   .e_ehsize = sizeof(Elf64_Ehdr),
                   .e_shentsize = sizeof(Elf64_Shdr),
                   .e_shnum = 3,
                   .e_shstrndx = 1},
        .names_section = {.sh_name = 1,
                          .sh_type = SHT_STRTAB,
                          .sh_offset = offsetof(struct image_start, names),
                          .sh_size = sizeof SECTION_NAMES},
        .frame_section = {.sh_name = sizeof "\0.shstrtab",
                          .sh_type = SHT_PROGBITS,
                          .sh_flags = SHF_ALLOC,
                          .sh_addr = code->start + ((code->size + 7) & ~UINT64_C(7)),
                          .sh_offset = sizeof start,
                          .sh_size = eh_frame.size + sizeof terminator},
        .names = SECTION_NAMES};
    sp_buffer_append(image, &start, sizeof start);
    sp_buffer_append(image, eh_frame.data, eh_frame.size);
    sp_buffer_append(image, &terminator, sizeof terminator);
    return sp_buffer_check(image);
}
