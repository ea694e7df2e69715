/* A still flame graph. It has no script, so it shows wherever a picture does. */
#include <inttypes.h>
#include <math.h>

#include "formats/base/interner.h"
#include "formats/base/text.h"
#include "formats/export/exporter.h"
#include "formats/export/flame.h"
#include "formats/export/quantity.h"
#include "formats/export/shorten.h"
#include "formats/profile/call_tree.h"

/* In pixels. */
enum {
    WIDTH = 1200,
    MARGIN = 12,
    GRAPH_WIDTH = WIDTH - 2 * MARGIN,
    HEADER_HEIGHT = 58,
    ROW_HEIGHT = 17,
    TEXT_MARGIN = 3,
};
static const double narrowest_box = 0.25;
static const double character_width = 6.65; /* of an 11-pixel monospace font */

enum {
    TITLE_COLUMNS = 125,
    FILTER_COLUMNS = 45
};

static const char style_sheet[] =
    "<style>text{font:11px ui-monospace,Menlo,Consolas,monospace;fill:#211f1c}"
    ".heading{font-size:15px;font-weight:bold}.faint{fill:#6b6760}.inlined{font-style:italic}"
    "g:hover>rect{stroke:#211f1c}</style>\n"
    "<defs><pattern id=\"cut\" width=\"5\" height=\"5\" patternUnits=\"userSpaceOnUse\" "
    "patternTransform=\"rotate(45)\"><path d=\"M0 0h5v5H0z\" fill=\"#e4e2de\"/>"
    "<path d=\"M0 0h1.5v5H0z\" fill=\"#bbb7b0\"/></pattern></defs>\n";

static const char *const kind_names[] = {"user", "kernel", "JIT", "Python", "callers missing"};

struct svg_box {
    const char *name;
    uint32_t function_id; /* 0 for the root, and for missing callers */
    uint32_t style;       /* see flame.h */
    uint32_t row;         /* 0 for the root */
    int64_t weight, samples;
    int64_t offset; /* the weight to its left */
};

struct svg_picture {
    const struct sp_profile *profile;
    struct sp_output *output;
    struct svg_box root;
    uint32_t last_row;
    bool has_style[SP_FLAME_INLINED + SP_FLAME_KIND_MASK + 1];
};

/* `text` is printable UTF-8. */
static void append_xml(struct sp_buffer *svg, const char *text)
{
    while (*text) {
        uint32_t character = 0;
        size_t length = sp_utf8_decode(text, strnlen(text, 4), &character);
        assert(length > 0);
        if (character == '<' || character == '>' || character == '&')
            sp_buffer_printf(svg, "&#%" PRIu32 ";", character);
        else if (character == 0xfffe || character == 0xffff) /* XML has no way to write these */
            sp_buffer_text(svg, "\uFFFD");
        else
            sp_buffer_append(svg, text, length);
        text += length;
    }
}

static void append_shortened(struct sp_buffer *svg, const char *text, sp_shortener *shorten,
                             size_t columns)
{
    SP_AUTO_BUFFER struct sp_buffer printable = {0}, shortened = {0};
    sp_append_printable(&printable, text);
    if (sp_buffer_string(&printable))
        shorten(&shortened, sp_buffer_string(&printable), columns, "…");
    if (!printable.failed && sp_buffer_string(&shortened))
        append_xml(svg, sp_buffer_string(&shortened));
    else
        svg->failed = true;
}

static void append_text(struct sp_buffer *svg, const char *text)
{
    append_shortened(svg, text, sp_shorten_text, SIZE_MAX);
}

static void append_weight(struct sp_buffer *svg, const struct sp_profile_event *event,
                          int64_t weight)
{
    sp_buffer_text(svg, sp_quantity(sp_measure_of(event), (double)weight).text);
    if (event->unit == SP_PROFILE_COUNT)
        sp_buffer_text(svg, " events");
}

static void append_samples(struct sp_buffer *svg, int64_t samples)
{
    sp_buffer_printf(svg, "%s sample%s", sp_quantity(SP_MEASURE_COUNT, (double)samples).text,
                     sp_plural((double)samples));
}

static void append_line(struct sp_buffer *svg, const char *text)
{
    sp_buffer_byte(svg, '\n');
    append_text(svg, text);
}

/* The light colours of html/page/palette.js, as RGB: not every reader of SVG knows HSL. */
static void append_fill(struct sp_buffer *svg, uint32_t style, const char *name)
{
    static const uint8_t ranges[][2][3] = {
        [SP_PROFILE_USER] = {{246, 143, 111}, {246, 219, 111}},
        [SP_PROFILE_KERNEL] = {{111, 201, 246}, {125, 162, 246}},
        [SP_PROFILE_JIT] = {{125, 226, 138}, {111, 226, 190}},
        [SP_PROFILE_PYTHON] = {{220, 137, 195}, {220, 137, 162}},
    };
    uint32_t kind = style & SP_FLAME_KIND_MASK;
    if (kind == SP_FLAME_CUT) {
        sp_buffer_text(svg, "url(#cut)");
        return;
    }
    int place = (int)(sp_hash(name, strlen(name)) % 256);
    sp_buffer_byte(svg, '#');
    for (size_t channel = 0; channel < 3; channel++) {
        int value =
            (ranges[kind][0][channel] * (255 - place) + ranges[kind][1][channel] * place) / 255;
        if (style & SP_FLAME_INLINED)
            value = (value + 255) / 2;
        sp_buffer_printf(svg, "%02x", value);
    }
}

static void append_tooltip(struct sp_buffer *svg, const struct sp_profile *profile,
                           const struct svg_box *box, double share)
{
    const struct sp_profile_function *function = &profile->functions.items[box->function_id];
    const char *module = profile->modules.items[function->module_id].name;
    const char *file = profile->files.items[function->file_id];
    sp_buffer_text(svg, "<title>");
    append_text(svg, box->name);
    sp_buffer_text(svg, " (");
    append_weight(svg, profile->event, box->weight);
    sp_buffer_printf(svg, ", %.2f%%, ", 100 * share);
    append_samples(svg, box->samples);
    sp_buffer_byte(svg, ')');
    uint32_t kind = box->style & SP_FLAME_KIND_MASK;
    if (kind != SP_PROFILE_USER)
        append_line(svg, kind_names[kind]);
    if (box->style & SP_FLAME_INLINED)
        append_line(svg, "inlined");
    if (module)
        append_line(svg, module);
    if (file)
        append_line(svg, file);
    if (file && function->line)
        sp_buffer_printf(svg, ":%" PRIu32, function->line);
    sp_buffer_text(svg, "</title>");
}

static void append_box(struct sp_buffer *svg, const struct sp_profile *profile,
                       const struct svg_box *box, double total)
{
    /* The root fills the width even if nothing has any weight. */
    double share = 1, x = MARGIN;
    if (box->row > 0) {
        share = (double)box->weight / total;
        x += GRAPH_WIDTH * (double)box->offset / total;
    }
    double width = GRAPH_WIDTH * share;
    uint64_t y = HEADER_HEIGHT + (uint64_t)box->row * ROW_HEIGHT;
    sp_buffer_text(svg, "<g>");
    append_tooltip(svg, profile, box, share);
    sp_buffer_printf(svg, "<rect x=\"%.2f\" y=\"%" PRIu64 "\" width=\"%.2f\" height=\"%d\" fill=\"",
                     x, y, width > 3 ? width - 0.5 : width, ROW_HEIGHT - 1);
    if (box->row)
        append_fill(svg, box->style, box->name);
    else
        sp_buffer_text(svg, "#e4e2de");
    sp_buffer_text(svg, "\"/>");
    double columns = (width - 2 * TEXT_MARGIN) / character_width;
    if (columns >= 3) {
        sp_buffer_printf(svg, "<text x=\"%.2f\" y=\"%" PRIu64 "\"%s>", x + TEXT_MARGIN, y + 12,
                         box->style & SP_FLAME_INLINED ? " class=\"inlined\"" : "");
        append_shortened(svg, box->name, sp_shorten_function, (size_t)columns);
        sp_buffer_text(svg, "</text>");
    }
    sp_buffer_text(svg, "</g>\n");
}

static void append_legend(struct sp_buffer *svg, const struct svg_picture *picture)
{
    static const uint32_t from_the_right[] = {SP_FLAME_CUT,     SP_PROFILE_PYTHON,
                                              SP_PROFILE_JIT,   SP_PROFILE_KERNEL,
                                              SP_FLAME_INLINED, SP_PROFILE_USER};
    double x = WIDTH - MARGIN + 10;
    for (size_t i = 0; i < SP_COUNT_OF(from_the_right); i++) {
        uint32_t style = from_the_right[i];
        if (!picture->has_style[style])
            continue;
        const char *name = style == SP_FLAME_INLINED ? "inlined" : kind_names[style];
        x -= (double)strlen(name) * character_width + 24;
        sp_buffer_printf(svg, "<rect x=\"%.0f\" y=\"37\" width=\"10\" height=\"10\" fill=\"", x);
        append_fill(svg, style, "");
        sp_buffer_printf(svg, "\"/><text x=\"%.0f\" y=\"46\" class=\"faint\">%s</text>\n", x + 14,
                         name);
    }
}

static void append_heading(struct sp_buffer *svg, const struct sp_profile *profile,
                           const struct svg_box *root)
{
    const struct sp_profile_event *event = profile->event;
    sp_buffer_printf(svg, "<text x=\"%d\" y=\"26\" class=\"heading\">", MARGIN);
    append_shortened(svg, sp_flame_title(profile->run), sp_shorten_text, TITLE_COLUMNS);
    sp_buffer_printf(svg, "</text>\n<text x=\"%d\" y=\"46\" class=\"faint\">", MARGIN);
    if (root->samples || root->weight) {
        append_text(svg, event->name);
        sp_buffer_text(svg, ": ");
        append_weight(svg, event, root->weight);
        sp_buffer_text(svg, " in ");
        append_samples(svg, root->samples);
    } else {
        sp_buffer_text(svg, "no samples");
    }
    if (profile->run->lost_samples > 0)
        sp_buffer_printf(svg, ", %" PRId64 " lost", profile->run->lost_samples);
    if (profile->narrowed) {
        sp_buffer_text(svg, ", with ");
        append_shortened(svg, profile->filters, sp_shorten_text, FILTER_COLUMNS);
    }
    sp_buffer_text(svg, "</text>\n");
}

static struct svg_box box_of(const struct sp_profile *profile, const struct sp_call_node *node)
{
    struct svg_box box = {
        .function_id = node->cost.function_id,
        .row = node->depth + 1,
        .weight = node->cost.total,
        .samples = node->cost.total_samples - node->unsampled_rows,
        .offset = node->offset,
    };
    if (node->frame) {
        box.name = profile->functions.items[box.function_id].name;
        box.style = sp_flame_style(node->frame);
    } else {
        box.name = sp_flame_cut_name(node->unwind);
        box.style = SP_FLAME_CUT;
    }
    return box;
}

static struct sp_error *measure_node(void *context, const struct sp_call_node *node)
{
    struct svg_picture *picture = context;
    struct svg_box box = box_of(picture->profile, node);
    picture->last_row = SP_MAX(picture->last_row, box.row);
    picture->has_style[box.style] = true;
    return NULL;
}

static struct sp_error *draw_node(void *context, const struct sp_call_node *node)
{
    const struct svg_picture *picture = context;
    struct svg_box box = box_of(picture->profile, node);
    append_box(&picture->output->buffer, picture->profile, &box, (double)picture->root.weight);
    return sp_output_drain(picture->output);
}

struct sp_error *sp_export_svg(const struct sp_profile *profile, struct sp_output *output)
{
    SP_AUTO(sp_call_tree_destroy) struct sp_call_tree *tree = NULL;
    SP_TRY(sp_call_tree_create(profile, (struct sp_call_tree_options){.for_flame_graph = true},
                               &tree));
    const struct sp_call_node *all = sp_call_tree_root(tree);
    struct svg_picture picture = {
        .profile = profile,
        .output = output,
        .root = {.name = "all",
                 .weight = all->cost.total,
                 .samples = all->cost.total_samples - all->unsampled_rows},
        .has_style[SP_PROFILE_USER] = true,
    };
    double least_weight = floor(narrowest_box / GRAPH_WIDTH * (double)all->cost.total) + 1;
    SP_TRY(sp_call_tree_walk(tree, least_weight, measure_node, &picture));

    struct sp_buffer *svg = &output->buffer;
    uint64_t height = HEADER_HEIGHT + (picture.last_row + UINT64_C(1)) * ROW_HEIGHT + MARGIN;
    sp_buffer_printf(svg,
                     "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
                     "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%" PRIu64
                     "\" viewBox=\"0 0 %d %" PRIu64 "\">\n%s"
                     "<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n",
                     WIDTH, height, WIDTH, height, style_sheet);
    append_heading(svg, profile, &picture.root);
    append_legend(svg, &picture);
    append_box(svg, profile, &picture.root, (double)picture.root.weight);
    SP_TRY(sp_call_tree_walk(tree, least_weight, draw_node, &picture));
    sp_buffer_text(svg, "</svg>\n");
    return NULL;
}
