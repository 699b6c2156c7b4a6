#include "data/record.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "data/shape.h"

static json_t *numbers_json(ls_numbers numbers) {
    json_t *list = json_array();
    bool failed = false;
    for (int i = 0; i < numbers.count; i++)
        failed |= json_array_append_new(list, json_real(numbers.items[i])) != 0;
    if (failed) json_decref(list);
    return failed ? NULL : list;
}

static json_t *split_json(const ls_data_record *record) {
    const ls_split *split = &record->split;
    if (split->share == 0) return json_null();
    json_t *exceptions = json_array();
    bool failed = false;
    for (int64_t i = 0; i < split->exception_count; i++)
        failed |= json_array_append_new(exceptions, json_integer(split->exceptions[i])) != 0;
    if (failed) json_decref(exceptions);
    return json_pack("{sf sI sI sI so sI}", "share", split->share, "seed", (json_int_t)split->seed,
                     "samples", (json_int_t)split->samples, "boundary", (json_int_t)split->boundary,
                     "exceptions", failed ? NULL : exceptions, "labels",
                     (json_int_t)record->label_digest);
}

static const char *const channel_places[] = {"none", "first", "last"};

static json_t *masks_json(const ls_mask_record *masks) {
    if (!masks->used) return json_null();
    return json_pack("{ss si}", "channels", channel_places[masks->channels], "yes", masks->yes);
}

/* HDF5 allows names that are not UTF-8, which JSON does not. Those are found again by guessing. */
static json_t *name_json(const char *name) {
    json_t *text = name ? json_string(name) : NULL;
    return text ? text : json_null();
}

int ls_record_write(const char **text, const ls_data_record *record, ls_pool *pool, ls_error *err) {
    const ls_guide *guide = &record->guide;
    const ls_spread *spread = &record->spread;
    json_t *all = json_pack(
        "{so so so ss sb sb sf so so so so}", "inputs", name_json(guide->inputs), "labels",
        name_json(guide->labels), "axes", name_json(guide->axes), "layout",
        ls_layout_name(guide->layout), "whole", record->whole, "gaps", record->gaps, "divisor",
        spread->divisor, "mean", numbers_json(spread->mean), "std", numbers_json(spread->std),
        "split", split_json(record), "masks", masks_json(&record->masks));
    char *dumped = json_dumps(all, JSON_COMPACT);
    int status = dumped ? LS_PRINT(*text, pool, err, "%s", dumped)
                        : LS_FAIL(err, "no memory left for the model's metadata");
    free(dumped);
    json_decref(all);
    return status;
}

typedef struct {
    const char *path;
    ls_pool *pool;
    ls_error *err;
} parser;

static int require(const parser *self, bool sound) {
    if (sound) return 0;
    return LS_REFUSE(self->err, "%s is damaged: its record of the data is not whole; copy it again",
                     self->path);
}

static int read_numbers(ls_numbers *numbers, const json_t *list, const parser *self) {
    double *items;
    LS_TRY(require(self, json_is_array(list)));
    LS_TRY(LS_NEW(items, (int64_t)json_array_size(list), self->pool, self->err));
    for (size_t i = 0; i < json_array_size(list); i++) {
        LS_TRY(require(self, json_is_number(json_array_get(list, i))));
        items[i] = json_number_value(json_array_get(list, i));
    }
    *numbers = (ls_numbers){items, (int)json_array_size(list)};
    return 0;
}

static int read_name(const char **name, const json_t *text, const parser *self) {
    if (json_is_null(text)) return 0;
    LS_TRY(require(self, json_is_string(text)));
    return LS_PRINT(*name, self->pool, self->err, "%s", json_string_value(text));
}

static int read_split(ls_data_record *record, json_t *described, const parser *self) {
    if (json_is_null(described)) return 0;
    json_int_t seed, samples, boundary, labels;
    json_t *list;
    double share;
    int64_t *exceptions;
    LS_TRY(require(self, !json_unpack(described, "{sF sI sI sI so sI}", "share", &share, "seed",
                                      &seed, "samples", &samples, "boundary", &boundary,
                                      "exceptions", &list, "labels", &labels)));
    LS_TRY(require(self, share > 0 && boundary >= 0 && boundary <= samples && json_is_array(list)));
    int64_t count = (int64_t)json_array_size(list);
    LS_TRY(LS_NEW(exceptions, count, self->pool, self->err));
    for (int64_t i = 0; i < count; i++) {
        exceptions[i] = json_integer_value(json_array_get(list, (size_t)i));
        LS_TRY(
            require(self, exceptions[i] > (i ? exceptions[i - 1] : -1) && exceptions[i] < samples));
    }
    record->split = (ls_split){share, seed, samples, boundary, exceptions, count};
    record->label_digest = (uint64_t)labels;
    return 0;
}

static int read_masks(ls_mask_record *masks, json_t *described, const parser *self) {
    if (!described || json_is_null(described)) return 0;
    const char *place;
    LS_TRY(
        require(self, !json_unpack(described, "{ss si}", "channels", &place, "yes", &masks->yes)));
    for (int i = 0; i < LS_COUNT(channel_places); i++)
        if (!strcmp(place, channel_places[i])) *masks = (ls_mask_record){true, i, masks->yes};
    return require(self, masks->used && masks->yes >= 0 && masks->yes <= UINT8_MAX);
}

static int read_all(ls_data_record *record, json_t *all, const parser *self) {
    json_t *inputs, *labels, *mean, *std, *split;
    const char *layout;
    int whole, gaps;
    LS_TRY(require(self, !json_unpack(all, "{so so ss sb sb sF so so so}", "inputs", &inputs,
                                      "labels", &labels, "layout", &layout, "whole", &whole, "gaps",
                                      &gaps, "divisor", &record->spread.divisor, "mean", &mean,
                                      "std", &std, "split", &split)));
    record->whole = whole;
    record->gaps = gaps;
    record->guide.layout = ls_layout_named(layout);
    LS_TRY(read_name(&record->guide.inputs, inputs, self));
    LS_TRY(read_name(&record->guide.labels, labels, self));
    LS_TRY(read_name(&record->guide.axes, json_object_get(all, "axes"), self));
    LS_TRY(read_numbers(&record->spread.mean, mean, self));
    LS_TRY(read_numbers(&record->spread.std, std, self));
    LS_TRY(require(self, record->spread.mean.count == record->spread.std.count));
    LS_TRY(read_masks(&record->masks, json_object_get(all, "masks"), self));
    return read_split(record, split, self);
}

int ls_record_read(ls_data_record *record, const char *text, const char *path, ls_pool *pool,
                   ls_error *err) {
    *record = (ls_data_record){.known = true};
    json_t *all = json_loads(text, 0, NULL);
    int status = read_all(record, all, &(parser){path, pool, err});
    json_decref(all);
    return status;
}
