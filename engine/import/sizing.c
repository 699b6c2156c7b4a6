/* sizing.c: finds how a model depends on the size of its input, by importing it at several.
 *
 * An import works all sizes out, so its graph may hold a pad or a pool that is right for just one.
 * The trained model has only that graph, which must then not take tiles of another.
 */
#include "import/import.h"
#include "import/importer.h"
#include "ir/rewrite.h"

/* ---- Whether it answers for each pixel ---- */

static bool try_usual_inputs(ls_dims *input, ls_dims *scores, ls_document *document) {
    static const int sides[] = {64, 256, 96, 224, 243, 320}, channels[] = {1, 3, 2, 4};
    ls_dims open = ls_import_input(document);
    int side_count = ls_extent_of(open, 2, open.rank, 1) ? 1 : LS_COUNT(sides);
    for (int i = 0; i < side_count; i++)
        for (int c = 0; c < (open.at[1] ? 1 : LS_COUNT(channels)); c++) {
            *input = open;
            for (int axis = 1; axis < open.rank; axis++)
                if (!open.at[axis]) input->at[axis] = axis == 1 ? channels[c] : sides[i];
            if (ls_import_scores(scores, document, *input)) return true;
        }
    return false;
}

static bool ends_in_pixels_of(ls_dims y, ls_dims x) {
    bool same = y.rank >= x.rank;
    for (int back = 1; same && back <= x.rank - 2; back++)
        same = y.at[y.rank - back] == x.at[x.rank - back];
    return same;
}

int ls_import_find_output(ls_dims *output, ls_document *document, bool for_masks,
                          const ls_log *log) {
    ls_dims open = ls_import_input(document), input = open, y = ls_import_output(document);
    bool has_pixels = ls_extent_of(open, 2, open.rank, 1) != 1 && (y.rank < 0 || y.rank > 2);
    bool same = has_pixels && try_usual_inputs(&input, &y, document) && ends_in_pixels_of(y, input);
    if (same && y.rank == input.rank + 1)
        return LS_REFUSE(
            document->wire.err,
            "%s gives %s, a stack of several answers for each pixel, and only one can "
            "be trained; export a model that returns the first, or for MONAI's DynUNet "
            "set deep_supervision=False",
            document->file.path, ls_dims_text(y).text);
    /* Convolutions alone may be a classifier, which leaves one pixel only of its own samples. */
    bool certain = same || for_masks || ls_element_count(open, 1);
    bool spreads = has_pixels && y.rank == open.rank && ls_extent_of(y, 2, y.rank, 1) != 1;
    if (spreads && !certain)
        ls_say(log, LOCKSTEP_NOTICE,
               "%s gives no answer for each pixel of a usual input, so it is taken for a "
               "classifier; if it is for masks, set patch to see what is wrong",
               document->file.path);
    *output = spreads && certain ? y : LS_DIMS(LS_BATCH, y.at[1]);
    return 0;
}

/* ---- Whether a graph holds at other sizes ---- */

static bool are_alike(const ls_node *node, const ls_node *other) {
    const ls_resize_attributes *own = node->attributes, *others = other->attributes;
    if (node->op != other->op) return false;
    if (node->op == &ls_op_resize) /* however they come by their size */
        return own->mode == others->mode && own->align_corners == others->align_corners;
    return node->input_count == other->input_count &&
           (!node->op->attribute_bytes ||
            !memcmp(node->attributes, other->attributes, node->op->attribute_bytes));
}

static bool holds_the_same(const ls_graph *one, const ls_value *a, const ls_graph *other,
                           const ls_value *b) {
    if (a->region != b->region || !ls_same_dims(a->dims, b->dims)) return false;
    if (a->region == LS_IN_WEIGHTS)
        return !strcmp(one->held->parameters[a->parameter].name,
                       other->held->parameters[b->parameter].name);
    return a->region != LS_IN_CONSTANTS ||
           !memcmp(one->held->constants + a->offset / 4, other->held->constants + b->offset / 4,
                   4 * (size_t)ls_element_count(a->dims, 1));
}

/* Walks back from the scores. `twins` has room for each value of `one`. */
static bool compute_the_same(const ls_graph *one, const ls_graph *other, int *twins) {
    twins[one->outputs->value] = other->outputs->value;
    for (int id = one->value_count - 1; id > 0; id--) {
        if (!twins[id]) continue;
        if (!holds_the_same(one, &one->values[id], other, &other->values[twins[id]])) return false;
        const ls_node *node = ls_writer_of(one, id), *twin = ls_writer_of(other, twins[id]);
        if (!node) continue;
        if (!are_alike(node, twin)) return false;
        for (int k = 0; k < (node->op == &ls_op_resize ? 1 : node->input_count); k++) {
            int input = node->inputs[k];
            if (!input != !twin->inputs[k] || (twins[input] && twins[input] != twin->inputs[k]))
                return false;
            twins[input] = twin->inputs[k];
        }
    }
    return true;
}

/* A size that the graph refuses does no harm. */
static bool holds_at(ls_importer *self, ls_dims input) {
    ls_importer trial = {self->document, .for_tiles = true, .guesses_pads = self->guesses_pads};
    ls_graph *graph = &self->live;
    ls_pool pool = {0};
    ls_error unused;
    ls_graph fitted;
    ls_rewrite rewrite;
    int *twins;
    bool holds = !ls_rewrite_begin(&rewrite, &fitted, graph, &pool, &unused);
    if (holds) rewrite.map[graph->inputs->value] = ls_add_input(&fitted, "input", LS_REAL, input);
    if (holds && !ls_copy_rest(&rewrite) &&
        ends_in_pixels_of(fitted.values[fitted.outputs->value].dims, input))
        holds = !LS_NEW(twins, fitted.value_count, &pool, &unused) &&
                !ls_run_importer(&trial, input, &unused) &&
                compute_the_same(&fitted, &trial.live, twins);
    ls_pool_free(&trial.pool);
    ls_pool_free(&pool);
    return holds;
}

/* In a file for one size, the exporter has left numbers that may have been computed from it. */
static bool may_hide_size(const ls_graph *graph, const ls_node *node) {
    enum { LARGEST_USUAL_POOL = 3 };
    const ls_op *op = node->op;
    ls_dims x = graph->values[node->inputs[0]].dims, y = graph->values[node->output].dims;
    if (op == &ls_op_resize) return ((const ls_resize_attributes *)node->attributes)->size.rank;
    if (op == &ls_op_maxpool || op == &ls_op_avgpool) {
        ls_dims kernel = ((const ls_window_attributes *)node->attributes)->kernel;
        bool adapted = ls_extent_of(y, 2, y.rank, 1) == 1;
        for (int i = 0; i < kernel.rank; i++)
            adapted |= kernel.at[i] > LARGEST_USUAL_POOL;
        return adapted;
    }
    if (!strcmp(op->name, "sum")) return true; /* which a count may divide */
    bool cuts =
        !strcmp(op->name, "slice") || !strcmp(op->name, "pad") || !strcmp(op->name, "gather");
    return cuts && ls_is_batched(x) && x.at[1] == y.at[1];
}

bool ls_holds_at_other_sizes(ls_importer *self) {
    enum { USUAL_STRIDE = 32, MOST_ADDED = 512 };
    ls_graph *graph = &self->live;
    ls_dims own = graph->values[graph->inputs->value].dims, open = ls_import_input(self->document);
    bool has_fixed_side = false;
    for (int axis = 2; axis < open.rank; axis++)
        has_fixed_side |= open.at[axis] > 0;
    ls_count_readers(graph);
    LS_EACH_LIVE_NODE(node, graph)
        if (has_fixed_side && may_hide_size(graph, node)) return false;
    /* Each remainder of the strides along each axis, and then larger steps along all. */
    for (int added = 1; added <= MOST_ADDED; added += added < USUAL_STRIDE ? 1 : added) {
        ls_dims all = own;
        for (int axis = 2; axis < own.rank; axis++) {
            ls_dims one = own;
            one.at[axis] = all.at[axis] += added;
            if (!holds_at(self, one)) return false;
        }
        if (added >= USUAL_STRIDE && !holds_at(self, all)) return false;
    }
    for (int axis = 2; axis < own.rank; axis++)
        if (own.at[axis] >= 2L * USUAL_STRIDE) own.at[axis] /= 2;
    return holds_at(self, own);
}
