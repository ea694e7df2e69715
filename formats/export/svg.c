/* A still flame graph. It has no script, so it shows wherever a picture does. */
#include <inttypes.h>

#include "formats/base/interner.h"
#include "formats/base/text.h"
#include "formats/export/exporter.h"
#include "formats/export/flame.h"
#include "formats/export/svg_tree.h"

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

static const char *const kind_names[] = {"user", "kernel", "JIT", "callers missing"};

/* Appends XML text of at most `columns`, counting East Asian characters and emoji as two. */
static void append_clipped(struct sp_buffer *svg, const char *name, size_t columns)
{
    SP_AUTO_BUFFER struct sp_buffer printable = {0};
    sp_append_printable(&printable, name);
    svg->failed |= printable.failed;
    const char *text = (const char *)printable.data;
    for (size_t at = 0, used = 0, length = 0; !printable.failed && at < printable.size;
         at += length) {
        uint32_t character = 0;
        length = sp_utf8_decode(text + at, printable.size - at, &character);
        used += character >= 0x2e80 ? 2 : 1;
        if (!length || used + (at + length < printable.size) > columns) {
            sp_buffer_text(svg, "…");
            return;
        }
        if (character == '<' || character == '>' || character == '&')
            sp_buffer_printf(svg, "&#%" PRIu32 ";", character);
        else if (character == 0xfffe || character == 0xffff) /* XML has no way to write these */
            sp_buffer_text(svg, "\uFFFD");
        else
            sp_buffer_append(svg, text + at, length);
    }
}

static void append_text(struct sp_buffer *svg, const char *name)
{
    append_clipped(svg, name, SIZE_MAX);
}

/* Gives up template arguments first, then outer scopes, then the end. */
static void append_label(struct sp_buffer *svg, const char *name, size_t columns)
{
    SP_AUTO_BUFFER struct sp_buffer bare = {0};
    int depth = 0;
    for (const char *at = name; *at; at++) {
        depth -= *at == '>';
        if (depth == 0)
            sp_buffer_byte(&bare, *at);
        depth += *at == '<';
    }
    const char *label = sp_buffer_string(&bare);
    svg->failed |= !label;
    if (!label || depth != 0 || *name == '<' || strlen(name) <= columns)
        label = name;
    for (const char *scope = NULL; strlen(label) > columns && (scope = strstr(label, "::"));)
        label = scope + 2;
    append_clipped(svg, label, columns);
}

static void append_weight(struct sp_buffer *svg, enum sp_profile_unit unit, int64_t weight)
{
    if (unit == SP_PROFILE_NANOSECONDS)
        sp_buffer_printf(svg, "%.3f ms", (double)weight / 1e6);
    else
        sp_buffer_printf(svg, "%" PRId64 " %s", weight,
                         unit == SP_PROFILE_BYTES ? "bytes" : "events");
}

/* The light colours of page/palette.js, as RGB: not every reader of SVG knows HSL. */
static void append_fill(struct sp_buffer *svg, uint32_t style, const char *name)
{
    static const uint8_t ranges[][2][3] = {
        [SP_PROFILE_USER] = {{246, 143, 111}, {246, 219, 111}},
        [SP_PROFILE_KERNEL] = {{111, 201, 246}, {125, 162, 246}},
        [SP_PROFILE_JIT] = {{125, 226, 138}, {111, 226, 190}},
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
        sp_buffer_printf(svg, "%02x", style & SP_FLAME_INLINED ? (value + 255) / 2 : value);
    }
}

static void append_tooltip(struct sp_buffer *svg, const struct sp_profile *profile,
                           const struct sp_svg_box *box, double share)
{
    const struct sp_profile_function *function = &profile->functions.items[box->function_id];
    const char *module = profile->modules.items[function->module_id].name;
    const char *file = profile->files.items[function->file_id];
    sp_buffer_text(svg, "<title>");
    append_text(svg, box->name);
    sp_buffer_text(svg, " (");
    append_weight(svg, profile->event->unit, box->weight);
    sp_buffer_printf(svg, ", %.2f%%, %" PRId64 " sample%s)", 100 * share, box->samples,
                     box->samples == 1 ? "" : "s");
    const char *lines[] = {
        box->style & SP_FLAME_KIND_MASK ? kind_names[box->style & SP_FLAME_KIND_MASK] : NULL,
        box->style & SP_FLAME_INLINED ? "inlined" : NULL, module, file};
    for (size_t i = 0; i < SP_COUNT_OF(lines); i++) {
        if (lines[i]) {
            sp_buffer_byte(svg, '\n');
            append_text(svg, lines[i]);
        }
    }
    if (file && function->line)
        sp_buffer_printf(svg, ":%" PRIu32, function->line);
    sp_buffer_text(svg, "</title>");
}

static void append_box(struct sp_buffer *svg, const struct sp_profile *profile,
                       const struct sp_svg_box *box, double total)
{
    double share = box->depth ? (double)box->weight / total : 1;
    double x = MARGIN + (box->depth ? GRAPH_WIDTH * (double)box->offset / total : 0);
    double width = GRAPH_WIDTH * share;
    uint64_t y = HEADER_HEIGHT + (uint64_t)box->depth * ROW_HEIGHT;
    sp_buffer_text(svg, "<g>");
    append_tooltip(svg, profile, box, share);
    sp_buffer_printf(svg, "<rect x=\"%.2f\" y=\"%" PRIu64 "\" width=\"%.2f\" height=\"%d\" fill=\"",
                     x, y, width > 3 ? width - 0.5 : width, ROW_HEIGHT - 1);
    if (box->depth)
        append_fill(svg, box->style, box->name);
    else
        sp_buffer_text(svg, "#e4e2de");
    sp_buffer_text(svg, "\"/>");
    double columns = (width - 2 * TEXT_MARGIN) / character_width;
    if (columns >= 3) {
        sp_buffer_printf(svg, "<text x=\"%.2f\" y=\"%" PRIu64 "\"%s>", x + TEXT_MARGIN, y + 12,
                         box->style & SP_FLAME_INLINED ? " class=\"inlined\"" : "");
        append_label(svg, box->name, (size_t)columns);
        sp_buffer_text(svg, "</text>");
    }
    sp_buffer_text(svg, "</g>\n");
}

/* `styles` has a bit for each style that is drawn. */
static void append_legend(struct sp_buffer *svg, uint32_t styles)
{
    static const uint32_t from_the_right[] = {SP_FLAME_CUT, SP_PROFILE_JIT, SP_PROFILE_KERNEL,
                                              SP_FLAME_INLINED, SP_PROFILE_USER};
    double x = WIDTH - MARGIN + 10;
    for (size_t i = 0; i < SP_COUNT_OF(from_the_right); i++) {
        uint32_t style = from_the_right[i];
        if (!(styles >> style & 1))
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
                           const struct sp_svg_box *root)
{
    const struct sp_profile_event *event = profile->event;
    sp_buffer_printf(svg, "<text x=\"%d\" y=\"26\" class=\"heading\">", MARGIN);
    append_clipped(svg, sp_flame_title(profile->run), TITLE_COLUMNS);
    sp_buffer_printf(svg, "</text>\n<text x=\"%d\" y=\"46\" class=\"faint\">", MARGIN);
    if (root->samples || root->weight) {
        append_text(svg, event->name);
        sp_buffer_text(svg, ": ");
        append_weight(svg, event->unit, root->weight);
        sp_buffer_printf(svg, " in %" PRId64 " samples", root->samples);
    } else {
        sp_buffer_text(svg, "no samples");
    }
    if (profile->run->lost_samples > 0)
        sp_buffer_printf(svg, ", %" PRId64 " lost", profile->run->lost_samples);
    if (profile->narrowed) {
        sp_buffer_text(svg, ", with ");
        append_clipped(svg, profile->filters, FILTER_COLUMNS);
    }
    sp_buffer_text(svg, "</text>\n");
}

struct sp_error *sp_export_svg(const struct sp_profile *profile, struct sp_output *output)
{
    SP_AUTO_VECTOR struct sp_svg_tree tree = {0};
    SP_TRY(sp_svg_tree_build(profile, narrowest_box / GRAPH_WIDTH, &tree));
    uint32_t deepest = 0, styles = 0;
    SP_FOR_EACH (box, &tree.boxes) {
        if (box->offset != SP_UNKNOWN) {
            deepest = SP_MAX(deepest, box->depth);
            styles |= 1U << box->style;
        }
    }
    struct sp_buffer *svg = &output->buffer;
    uint64_t height = HEADER_HEIGHT + (deepest + UINT64_C(1)) * ROW_HEIGHT + MARGIN;
    sp_buffer_printf(svg,
                     "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
                     "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%" PRIu64
                     "\" viewBox=\"0 0 %d %" PRIu64 "\">\n%s"
                     "<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n",
                     WIDTH, height, WIDTH, height, style_sheet);
    append_heading(svg, profile, tree.boxes.items);
    append_legend(svg, styles);
    SP_FOR_EACH (box, &tree.boxes) {
        if (box->offset != SP_UNKNOWN)
            append_box(svg, profile, box, (double)tree.boxes.items[0].weight);
        SP_TRY(sp_output_drain(output));
    }
    sp_buffer_text(svg, "</svg>\n");
    return NULL;
}
