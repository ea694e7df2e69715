#include "analyze/unwind/python_merge.h"

#include "formats/base/text.h"

struct python_merge {
    const struct sp_site_table *sites;
    bool keeps_interpreter;
    struct sp_walk *walk;
    sp_python_frame_list *list;

    /* What is being merged, and how far. */
    const uint32_t *native;
    size_t native_depth, next;
    struct sp_cursor frames;

    /* Frames come in runs from one binary. */
    const struct sp_binary *last_binary;
    bool last_is_interpreter;
};

static bool is_interpreter(struct python_merge *merge, size_t depth)
{
    if (!merge->native[depth])
        return false;
    const struct sp_site *site = sp_site_numbered(merge->sites, merge->native[depth]);
    /* With -X perf, each Python function has a stub that would show it a second time. */
    if (site->generated && sp_starts_with(site->generated->function, "py::"))
        return true;
    const struct sp_binary *binary = site->binary;
    if (binary && binary != merge->last_binary) {
        const char *name = sp_base_name(binary->mapping.path);
        merge->last_binary = binary;
        merge->last_is_interpreter =
            strcmp(name, "python") == 0 || sp_starts_with(name, "python3.") ||
            strcmp(name, "python3") == 0 || sp_starts_with(name, "libpython3.");
    }
    return binary && merge->last_is_interpreter;
}

static void add_number(struct sp_walk *walk, uint32_t number)
{
    if (walk->depth < SP_MAX_DEPTH)
        walk->sites[walk->depth++] = number;
    else
        walk->ending = SP_END_DEPTH_LIMIT;
}

static void add_native_up_to(struct python_merge *merge, size_t end)
{
    for (; merge->next < end; merge->next++) {
        if (merge->keeps_interpreter || !is_interpreter(merge, merge->next))
            add_number(merge->walk, merge->native[merge->next]);
    }
}

static struct sp_error *add_python(struct python_merge *merge, struct sp_python_frame frame)
{
    add_number(merge->walk, SP_PYTHON_SITE | (uint32_t)merge->list->count);
    return sp_vector_push(merge->list, frame);
}

/* Adds the frames up to the next entry. */
static struct sp_error *add_group(struct python_merge *merge)
{
    struct sp_python_frame frame;
    while (sp_python_next_frame(&merge->frames, &frame) && frame.code != SP_PYTHON_ENTRY)
        SP_TRY(add_python(merge, frame));
    return NULL;
}

/* The depth of the next native frame that holds the group's entry; the walk's depth if none is
 * known to. */
static size_t find_holder(const struct python_merge *merge)
{
    struct sp_cursor ahead = merge->frames;
    struct sp_python_frame entry;
    while (sp_python_next_frame(&ahead, &entry) && entry.code != SP_PYTHON_ENTRY)
        continue;
    const uint64_t *pointers = merge->walk->stack_pointers;
    for (size_t i = merge->next; !ahead.failed && i + 1 < merge->native_depth; i++) {
        if (pointers[i] && pointers[i] <= entry.place && entry.place < pointers[i + 1])
            return i;
    }
    return merge->native_depth;
}

static size_t next_of_interpreter(struct python_merge *merge)
{
    size_t depth = merge->next;
    while (depth < merge->native_depth && !is_interpreter(merge, depth))
        depth++;
    return depth;
}

/* The native frames up to the interpreter's next one are inside all Python frames that are left.
 * Where the others belong among those is not known, so they are left out. */
static struct sp_error *add_unplaced(struct python_merge *merge, enum sp_ending ending)
{
    add_native_up_to(merge, next_of_interpreter(merge));
    while (!merge->frames.failed)
        SP_TRY(add_group(merge));
    if (merge->walk->ending == SP_END_COMPLETE)
        merge->walk->ending = ending;
    return NULL;
}

static struct sp_error *interleave(struct python_merge *merge, bool is_whole)
{
    while (sp_cursor_left(&merge->frames)) {
        size_t holder = find_holder(merge);
        if (holder == merge->native_depth)
            return add_unplaced(merge, is_whole ? SP_END_PYTHON_UNPLACED : SP_END_PYTHON_DEPTH);
        add_native_up_to(merge, holder);
        SP_TRY(add_group(merge));
        /* It is the interpreter's even in a program of another name that has one linked in. */
        if (merge->keeps_interpreter)
            add_number(merge->walk, merge->native[holder]);
        merge->next++;
    }
    if (!is_whole)
        return add_unplaced(merge, SP_END_PYTHON_DEPTH);
    add_native_up_to(merge, merge->native_depth);
    return NULL;
}

/* One frame takes their place, at the innermost of the interpreter's. */
static struct sp_error *mark_as_missing(struct python_merge *merge, enum sp_ending ending)
{
    add_native_up_to(merge, next_of_interpreter(merge));
    if (merge->next == merge->native_depth)
        return NULL;
    merge->walk->ending = ending;
    SP_TRY(add_python(merge, (struct sp_python_frame){SP_PYTHON_ENTRY, 0}));
    add_native_up_to(merge, merge->native_depth);
    return NULL;
}

struct sp_error *sp_python_merge(const struct sp_site_table *sites, struct sp_bytes frames,
                                 bool keeps_interpreter, struct sp_walk *walk,
                                 sp_python_frame_list *list)
{
    uint32_t native[SP_MAX_DEPTH];
    memcpy(native, walk->sites, walk->depth * sizeof *native);
    struct python_merge merge = {.sites = sites,
                                 .keeps_interpreter = keeps_interpreter,
                                 .walk = walk,
                                 .list = list,
                                 .native = native,
                                 .native_depth = walk->depth,
                                 .frames = sp_cursor_at(frames, 0)};
    walk->depth = 0;
    uint8_t outcome = sp_cursor_u8(&merge.frames);
    if (outcome == SP_PYTHON_WHOLE || outcome == SP_PYTHON_TOO_DEEP)
        return interleave(&merge, outcome == SP_PYTHON_WHOLE);
    if (outcome == SP_PYTHON_TORN)
        return mark_as_missing(&merge, SP_END_PYTHON_TORN);
    return mark_as_missing(&merge, SP_END_PYTHON_MISSED);
}
