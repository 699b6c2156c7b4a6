#include "checkpoint/head.h"

#include <inttypes.h>
#include <string.h>

#include "checkpoint/card.h"
#include "checkpoint/hub.h"
#include "data/text/lexicon.h"

/* They have one order but many spellings: "tench, Tinca tinca" is also n01440764. */
enum { IMAGENET_CLASSES = 1000 };

typedef struct {
    ls_tensor_file *file;
    const ls_network *network;
    const ls_parameter *first, *end;
    int64_t stored_rows; /* -1 unless its tensors differ from the parameters in those alone */
    bool by_class;       /* each parameter has a row for each output */
} layer;

/* A norm after the last product has a value for each class, and goes with it. */
static const ls_parameter *first_of_head(const ls_network *network) {
    const ls_parameter *start = network->parameters, *first = start + network->parameter_count - 1;
    while (first > start && first[-1].in_last_layer)
        first--;
    for (const ls_parameter *at = first; at->shape[0] == network->outputs; at--) {
        if (at->axes > 1) return at;
        if (at == start) break;
    }
    return first;
}

static layer find_layer(ls_tensor_file *file, const ls_network *network) {
    layer self = {file, network, first_of_head(network),
                  network->parameters + network->parameter_count, .by_class = true};
    for (const ls_parameter *parameter = self.first; parameter < self.end; parameter++) {
        const ls_stored_tensor *tensor = ls_tensor_file_find(file, parameter->name);
        bool alike = tensor && tensor->axes == parameter->axes;
        for (int axis = 1; alike && axis < tensor->axes; axis++)
            alike = tensor->shape[axis] == parameter->shape[axis] ||
                    (axis == 1 && tensor->other_channels);
        if (alike && parameter == self.first) self.stored_rows = tensor->shape[0];
        if (!alike || tensor->shape[0] != self.stored_rows) self.stored_rows = -1;
        self.by_class &= parameter->shape[0] == network->outputs;
    }
    return self;
}

static const char *name_of(ls_phrase *room, const ls_classes *classes, int64_t index) {
    if (classes->names) return classes->names[index];
    *room = ls_phrase_of("%" PRId64, index);
    return room->text;
}

/* Gives each class the stored one of its name, or -1, and counts those that have one. */
static int match_names(int32_t *rows, int64_t *known, const ls_classes *classes,
                       const ls_classes *stored, ls_error *err) {
    ls_pool pool = {0};
    ls_lexicon names = {0};
    ls_phrase room;
    int status = 0;
    for (int64_t i = 0; i < stored->count && !status; i++)
        status = ls_lexicon_add(&names, (ls_word){name_of(&room, stored, i), 1, i}, &pool, err);
    for (int64_t i = 0; i < classes->count && names.words && !status; i++) {
        int64_t word = ls_lexicon_find(&names, name_of(&room, classes, i));
        rows[i] = word < 0 || names.words[word].count > 1 ? -1 : (int32_t)names.words[word].first;
        *known += rows[i] >= 0;
    }
    ls_pool_free(&pool);
    return status;
}

/* `stored` stays empty if the file does not say what its classes are. */
static int read_classes(ls_classes *stored, ls_tensor_file *file, ls_error *err) {
    if (!ls_has_card(file)) return ls_read_hub_config(stored, file, err);
    ls_card card;
    LS_TRY(ls_card_read(&card, file, file->path, NULL, &file->pool, err));
    *stored = card.classes;
    return 0;
}

static void mark(const layer *self, const int32_t *rows) {
    for (const ls_parameter *parameter = self->first; parameter < self->end; parameter++) {
        ls_stored_tensor *tensor = ls_tensor_file_find(self->file, parameter->name);
        if (tensor) tensor->rows = rows;
        if (tensor) tensor->left_out = !rows;
    }
}

static void start_fresh(ls_head *head, const layer *self, const char *reason) {
    mark(self, NULL);
    head->fresh = (int)(self->first - self->network->parameters);
    ls_append(head->notice, sizeof head->notice, "the last layer (%s) starts fresh, as %s %s",
              self->first->layer, self->file->path, reason);
}

int ls_fit_head(ls_head *head, ls_tensor_file *file, const ls_network *network,
                const ls_classes *classes, ls_error *err) {
    *head = (ls_head){.fresh = network->parameter_count};
    layer self = find_layer(file, network);
    ls_classes stored = {0};
    LS_TRY(read_classes(&stored, file, err));
    bool ours = ls_has_card(file), in_order = true;
    bool named = classes->count && stored.count && (classes->names || (ours && stored.names)) &&
                 self.stored_rows >= 0 && (!self.by_class || self.stored_rows == stored.count);
    int32_t *rows = NULL;
    int64_t known = 0;
    if (named) LS_TRY(LS_NEW(rows, classes->count, &file->pool, err));
    if (named) LS_TRY(match_names(rows, &known, classes, &stored, err));
    for (int64_t i = 0; named && i < classes->count; i++)
        in_order &= rows[i] == i && classes->count == stored.count;
    if (known && !in_order && self.by_class) {
        mark(&self, rows);
        ls_append(head->notice, sizeof head->notice,
                  "the last layer (%s) keeps what %s has for %" PRId64 " of the %" PRId64
                  " classes, by their names",
                  self.first->layer, file->path, known, classes->count);
    } else if (!in_order && (ours || known || stored.count != IMAGENET_CLASSES)) {
        start_fresh(head, &self, "is for other classes");
    } else if (self.stored_rows != self.first->shape[0] && self.first > network->parameters) {
        start_fresh(head, &self, "has none of its size");
    }
    return 0;
}
