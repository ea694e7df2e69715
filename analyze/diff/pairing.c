#include "analyze/diff/pairing.h"

#include <ctype.h>

#include "formats/base/interner.h"
#include "formats/base/text.h"

/* Functions are paired by the first of these. Each later one counts only among those that the
 * earlier ones leave ambiguous, so that a file or a binary may be renamed. */
enum trait {
    STABLE_NAME,
    SIGNATURE,
    FILE_NAME,
    MODULE_STEM,
    MODULE,
    DIRECTORY_NAME,
    TRAITS
};

struct pairing_member {
    uint32_t traits[TRAITS]; /* numbered texts */
    uint32_t function_id;
    int side;
    struct sp_paired_function shown;
};

struct pairing_work {
    const struct sp_profile *const *profiles;
    struct sp_pairing *pairing;
    SP_VECTOR(struct pairing_member) members;
    struct sp_interner texts;
    struct sp_interner build_ids[SP_SIDES]; /* of the sampled modules */
    struct sp_buffer text;
};

static void free_work(struct pairing_work *work)
{
    sp_vector_free(&work->members);
    sp_interner_free(&work->texts);
    sp_interner_free(&work->build_ids[SP_BEFORE]);
    sp_interner_free(&work->build_ids[SP_AFTER]);
    sp_buffer_free(&work->text);
}

/* Names of JIT code and of some lambdas hold a path and a line: `run /build/7/app.js:12:3`. This
 * leaves out the directory and the numbers. Go's `net/http.Serve` has no such path. */
static void append_stable_name(struct sp_buffer *out, const char *name)
{
    for (const char *at = name; *at;) {
        const char *slash = NULL;
        bool starts_path = *at == '/' && at > name && strchr(" :(", at[-1]);
        if (starts_path)
            slash = memrchr(at, '/', strcspn(at, " :,)>"));
        if (slash)
            at = slash + 1;
        else if (at[0] == ':' && isdigit((uint8_t)at[1]))
            at += 1 + strspn(at + 1, "0123456789");
        else
            sp_buffer_byte(out, (uint8_t)*at++);
    }
}

static int other_side(int side)
{
    return side == SP_BEFORE ? SP_AFTER : SP_BEFORE;
}

static void append_directory_name(struct sp_buffer *out, const char *file)
{
    const char *end = strrchr(file, '/');
    if (!end)
        return;
    const char *start = end;
    while (start > file && start[-1] != '/')
        start--;
    sp_buffer_append(out, start, (size_t)(end - start));
}

static void append_trait(struct sp_buffer *out, const struct sp_paired_function *function,
                         enum trait trait)
{
    const char *module = function->module ?: "", *file = function->file ?: "";
    switch (trait) {
    case STABLE_NAME:
        append_stable_name(out, function->name);
        break;
    case SIGNATURE:
        append_stable_name(out, function->signature ?: "");
        break;
    case FILE_NAME:
        sp_buffer_text(out, sp_base_name(file));
        break;
    case MODULE_STEM:
        sp_buffer_append(out, module, strcspn(module, "-."));
        break;
    case MODULE:
        sp_buffer_text(out, module);
        break;
    default:
        append_directory_name(out, file);
        break;
    }
}

static struct sp_error *add_member(struct pairing_work *work, int side, uint32_t function_id)
{
    const struct sp_profile *profile = work->profiles[side];
    const struct sp_profile_function *function = &profile->functions.items[function_id];
    const struct sp_profile_module *module = &profile->modules.items[function->module_id];
    struct pairing_member member = {
        .function_id = function_id,
        .side = side,
        .shown = {function->name, function->signature, module->name,
                  profile->files.items[function->file_id]},
    };
    /* An address means nothing in another build, so such code is compared as one lump. */
    uint32_t number;
    if (function->unnamed && module->name &&
        !(module->build_id && sp_interner_find(&work->build_ids[other_side(side)], module->build_id,
                                               strlen(module->build_id), &number)))
        member.shown =
            (struct sp_paired_function){.name = "[unnamed code]", .module = module->name};
    for (enum trait trait = 0; trait < TRAITS; trait++) {
        work->text.size = 0;
        append_trait(&work->text, &member.shown, trait);
        SP_TRY_ALLOC(sp_buffer_string(&work->text));
        SP_TRY(sp_intern(&work->texts, work->text.data, work->text.size, &member.traits[trait]));
    }
    return sp_vector_push(&work->members, member);
}

static struct sp_error *add_members(struct pairing_work *work)
{
    for (int side = 0; side < SP_SIDES; side++) {
        SP_FOR_EACH (function, &work->profiles[side]->functions) {
            const char *build_id =
                work->profiles[side]->modules.items[function->module_id].build_id;
            uint32_t number;
            if (build_id && work->pairing->numbers[side][function->id])
                SP_TRY(sp_intern_string(&work->build_ids[side], build_id, &number));
        }
    }
    for (int side = 0; side < SP_SIDES; side++)
        for (uint32_t id = 1; id < work->profiles[side]->functions.count; id++)
            if (work->pairing->numbers[side][id])
                SP_TRY(add_member(work, side, id));
    return NULL;
}

static int compare_members(const void *first, const void *second)
{
    const struct pairing_member *a = first, *b = second;
    for (enum trait trait = 0; trait < TRAITS; trait++)
        if (a->traits[trait] != b->traits[trait])
            return SP_COMPARE(a->traits[trait], b->traits[trait]);
    if (a->side != b->side)
        return SP_COMPARE(a->side, b->side);
    return SP_COMPARE(a->function_id, b->function_id);
}

struct member_span {
    struct pairing_member *first, *end;
};

static size_t count_side(struct member_span span, int side)
{
    size_t count = 0;
    for (const struct pairing_member *member = span.first; member < span.end; member++) {
        if (member->side == side)
            count++;
    }
    return count;
}

/* It is shown as it is after, whose members sort last. */
static struct sp_error *add_function(struct sp_pairing *pairing, struct member_span span)
{
    for (const struct pairing_member *member = span.first; member < span.end; member++)
        pairing->numbers[member->side][member->function_id] = (uint32_t)pairing->functions.count;
    return sp_vector_push(&pairing->functions, span.end[-1].shown);
}

static struct member_span first_group(struct member_span span, enum trait trait)
{
    struct pairing_member *end = span.first;
    while (end < span.end && end->traits[trait] == span.first->traits[trait])
        end++;
    return (struct member_span){span.first, end};
}

/* If just one value of the trait is gone and just one is new, the first was renamed to the second.
 */
static void follow_renaming(struct member_span span, enum trait trait)
{
    struct member_span lonely[SP_SIDES] = {{0}};
    size_t lonely_count[SP_SIDES] = {0};
    for (struct member_span rest = span, group; rest.first < rest.end; rest.first = group.end) {
        group = first_group(rest, trait);
        int side = group.first->side;
        if (!count_side(group, other_side(side))) {
            lonely[side] = group;
            lonely_count[side]++;
        }
    }
    if (lonely_count[SP_BEFORE] != 1 || lonely_count[SP_AFTER] != 1)
        return;
    for (struct pairing_member *member = lonely[SP_BEFORE].first; member < lonely[SP_BEFORE].end;
         member++)
        member->traits[trait] = lonely[SP_AFTER].first->traits[trait];
    qsort(span.first, (size_t)(span.end - span.first), sizeof *span.first, compare_members);
}

/* `span` agrees in the traits before `trait`. */
static struct sp_error *pair_up(struct sp_pairing *pairing, struct member_span span,
                                enum trait trait)
{
    if (trait == TRAITS)
        return add_function(pairing, span);
    if (trait != STABLE_NAME)
        follow_renaming(span, trait);
    for (struct member_span rest = span, group; rest.first < rest.end; rest.first = group.end) {
        group = first_group(rest, trait);
        SP_TRY(pair_up(pairing, group, trait + 1));
    }
    return NULL;
}

struct sp_error *sp_pair_functions(const struct sp_profile *const profiles[SP_SIDES],
                                   struct sp_pairing *pairing)
{
    __attribute__((cleanup(free_work))) struct pairing_work work = {.profiles = profiles,
                                                                    .pairing = pairing};
    SP_TRY(sp_vector_resize(&pairing->functions, 1));
    SP_TRY(add_members(&work));
    if (!work.members.count)
        return NULL;
    sp_vector_sort(&work.members, compare_members);
    return pair_up(
        pairing, (struct member_span){work.members.items, work.members.items + work.members.count},
        STABLE_NAME);
}

void sp_pairing_free(struct sp_pairing *pairing)
{
    sp_vector_free(&pairing->functions);
    free(pairing->numbers[SP_BEFORE]);
    free(pairing->numbers[SP_AFTER]);
}
