#include "model/head.h"

#include <inttypes.h>
#include <string.h>

#include "data/text/lexicon.h"
#include "model/hub.h"
#include "model/metadata.h"

/* They have one order but many spellings: "tench, Tinca tinca" is also n01440764. */
enum { IMAGENET_CLASSES = 1000 };

typedef struct {
    ls_tensor_file *file;
    const ls_network *network;
    const ls_parameter *first;
    int count;
    int64_t stored_rows; /* -1 unless its tensors differ from the parameters in those alone */
    bool fits;           /* they do not differ at all */
} layer;

static layer find_layer(ls_tensor_file *file, const ls_network *network) {
    layer self = {file, network, .fits = true};
    for (const ls_parameter *parameter = network->parameters;
         parameter < network->parameters + network->parameter_count; parameter++) {
        if (!parameter->in_last_layer) continue;
        const ls_stored_tensor *tensor = ls_tensor_file_find(file, parameter->name);
        bool alike = tensor && tensor->axes == parameter->shape.rank;
        for (int axis = 1; alike && axis < tensor->axes; axis++)
            alike = tensor->shape[axis] == parameter->shape.at[axis] ||
                    (axis == 1 && tensor->other_channels);
        if (!self.count++) self.first = parameter;
        if (alike && parameter == self.first) self.stored_rows = tensor->shape[0];
        if (!alike || tensor->shape[0] != self.stored_rows) self.stored_rows = -1;
        self.fits &= alike && (!tensor->axes || tensor->shape[0] == parameter->shape.at[0]);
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
    if (!ls_has_metadata(file)) return ls_read_hub_config(stored, file, err);
    ls_metadata metadata;
    LS_TRY(ls_metadata_read(&metadata, file, file->path, NULL, &file->pool, err));
    *stored = metadata.classes;
    return 0;
}

static void mark(const layer *self, const int32_t *rows) {
    for (int i = 0; i < self->network->parameter_count; i++) {
        const ls_parameter *parameter = &self->network->parameters[i];
        ls_stored_tensor *tensor =
            parameter->in_last_layer ? ls_tensor_file_find(self->file, parameter->name) : NULL;
        if (tensor) tensor->rows = rows;
        if (tensor) tensor->left_out = !rows;
    }
}

static void start_fresh(ls_head *head, const layer *self, const char *reason) {
    mark(self, NULL);
    head->fresh = true;
    ls_append(head->notice, sizeof head->notice, "the last layer (%s) starts fresh, as %s %s",
              self->first->layer, self->file->path, reason);
}

int ls_fit_head(ls_head *head, ls_tensor_file *file, const ls_network *network,
                const ls_classes *classes, ls_error *err) {
    *head = (ls_head){0};
    layer self = find_layer(file, network);
    ls_classes stored = {0};
    if (!self.count) return 0;
    LS_TRY(read_classes(&stored, file, err));
    bool ours = ls_has_metadata(file), in_order = true;
    bool named = classes->count && stored.count && (classes->names || (ours && stored.names)) &&
                 (network->has_row_for_each_class ? self.stored_rows == stored.count : self.fits);
    int32_t *rows = NULL;
    int64_t known = 0;
    if (named) LS_TRY(LS_NEW(rows, classes->count, &file->pool, err));
    if (named) LS_TRY(match_names(rows, &known, classes, &stored, err));
    for (int64_t i = 0; named && i < classes->count; i++)
        in_order &= rows[i] == i && classes->count == stored.count;
    if (known && !in_order && network->has_row_for_each_class) {
        mark(&self, rows);
        ls_append(head->notice, sizeof head->notice,
                  "the last layer (%s) keeps what %s has for %" PRId64 " of the %" PRId64
                  " classes, by their names",
                  self.first->layer, file->path, known, classes->count);
    } else if (!in_order && (ours || known || stored.count != IMAGENET_CLASSES)) {
        start_fresh(head, &self,
                    known == classes->count && known == stored.count
                        ? "has the classes in another order"
                        : "is for other classes");
    } else if (!self.fits && (self.count < network->parameter_count || network->resized)) {
        start_fresh(head, &self, "has none of its size");
    }
    return 0;
}
