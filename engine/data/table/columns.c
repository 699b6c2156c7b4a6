#include "data/table/columns.h"

#include <string.h>

#include "data/table/guess.h"

enum { ROWS_TRIED = 100 };

int ls_take_column(ls_column_list *list, ls_columns *columns, int64_t column, ls_error *err) {
    const ls_csv_table *table = columns->table;
    if (columns->taken[column])
        return LS_REFUSE(err, "%s: column %s is named twice; correct inputs or labels",
                         table->source->paths.items[0], ls_column_text(table->names, column).text);
    LS_TRY(LS_GROW(list->items, list->count, &table->source->pool, err));
    list->items[list->count++] = column;
    columns->taken[column] = true;
    return 0;
}

/* ---- Columns that the user names ---- */

static int refuse_name(const ls_csv_table *table, const char *key, const char *name, size_t length,
                       ls_error *err) {
    ls_names names = table->names;
    return LS_REFUSE(
        err, "%s: no column '%.*s'; set %s to a name, or a number from 1, of its %s%s%s",
        table->source->paths.items[0], (int)ls_min((int64_t)length, 100), name, key,
        ls_counted(names.count, "column").text, names.items ? ": " : ", or set header=true",
        names.items ? ls_list_columns(names, (ls_column_list){.count = names.count}).text : "");
}

/* `setting` has names parted by commas, and each may be a range FIRST..LAST. */
static int take_named(ls_column_list *list, ls_columns *self, const char *key, const char *setting,
                      ls_error *err) {
    ls_names names = self->table->names;
    bool whole = ls_column_named(names, setting, strlen(setting)) >= 0;
    do {
        size_t length = whole ? strlen(setting) : strcspn(setting, ",");
        const char *dots = memmem(setting, length, "..", 2);
        int64_t first = ls_column_named(names, setting, length), last = first;
        if (first < 0 && dots) {
            first = ls_column_named(names, setting, (size_t)(dots - setting));
            last = ls_column_named(names, dots + 2, length - (size_t)(dots + 2 - setting));
        }
        if (first < 0 || last < first) return refuse_name(self->table, key, setting, length, err);
        for (int64_t column = first; column <= last; column++)
            LS_TRY(ls_take_column(list, self, column, err));
        setting += length;
    } while (*setting++);
    return 0;
}

/* ---- Columns that the model was trained on ---- */

/* A setting that is as it was in training stands for the columns that it chose then. */
static bool is_news(const char *setting, const char *trained) {
    return setting && (!trained || strcmp(setting, trained) != 0);
}

/* Without names on both sides there are only places, and a header may show them to have moved. */
static bool has_same_places(const ls_csv_table *table) {
    const ls_table_record *trained = &table->trained;
    bool same = table->names.count == trained->width;
    for (int64_t i = 0; same && table->names.items && i < trained->inputs.count; i++) {
        const char *name = table->names.items[trained->inputs.items[i]];
        same = *name && !ls_is_id_name(name) && !(ls_is_label_name(name) && name[1]);
    }
    return same;
}

/* Takes nothing if the table does not have them all. `missing` is then a name that it lacks. */
static int take_trained(ls_column_list *list, const char **missing, ls_columns *self,
                        ls_column_list wanted, ls_error *err) {
    const ls_csv_table *table = self->table;
    int64_t *found = wanted.items;
    *missing = NULL;
    if (table->names.items && table->trained.names) {
        LS_TRY(LS_NEW(found, wanted.count, &table->source->pool, err));
        if ((*missing = ls_match_names(found, table->names, table->trained.names, wanted)))
            return 0;
    } else if (!has_same_places(table)) {
        return 0;
    }
    for (int64_t i = 0; i < wanted.count; i++)
        LS_TRY(ls_take_column(list, self, found[i], err));
    return 0;
}

static int take_given_inputs(ls_columns *self, ls_error *err) {
    const ls_table_record *trained = &self->table->trained;
    const ls_source_request *request = &self->table->source->request;
    const char *setting = request->settings->inputs, *missing = NULL;
    if (trained->width && !is_news(setting, trained->inputs_setting))
        LS_TRY(take_trained(&self->inputs, &missing, self, trained->inputs, err));
    self->by_place = self->inputs.count && !(trained->names && self->table->names.items);
    /* Text is text, whatever its column is called. */
    if (missing && trained->digest != LS_NAMELESS_COLUMNS)
        return LS_REFUSE(
            err,
            "%s: has no column '%.100s', which is an input of the model; rename it, "
            "or name the columns that stand for %s with inputs=A,B,C",
            self->table->source->paths.items[0], missing,
            ls_list_columns((ls_names){trained->names, trained->width}, trained->inputs).text);
    return setting && !self->inputs.count ? take_named(&self->inputs, self, "inputs", setting, err)
                                          : 0;
}

static int take_given_labels(ls_columns *self, ls_error *err) {
    const ls_table_record *trained = &self->table->trained;
    const ls_source_request *request = &self->table->source->request;
    const char *setting = request->settings->labels, *missing = NULL;
    if (trained->labels.count && !is_news(setting, trained->labels_setting))
        LS_TRY(take_trained(&self->labels, &missing, self, trained->labels, err));
    /* A number would now mean another column than it did. */
    bool moved = missing && setting && *setting >= '0' && *setting <= '9';
    return setting && !self->labels.count && !moved
               ? take_named(&self->labels, self, "labels", setting, err)
               : 0;
}

/* Labels that are not wanted are still no input. */
static void set_labels_aside(ls_columns *self) {
    ls_names names = self->table->names;
    const char *setting = self->table->source->request.settings->labels;
    ls_column_list aside = {0};
    ls_error unused; /* they need not be there */
    if (ls_sample_values(&self->table->source->request) == names.count && !names.items) return;
    if (setting) take_named(&aside, self, "labels", setting, &unused);
    for (int64_t i = 0; !setting && names.items && i < names.count; i++)
        self->taken[i] |= ls_is_label_name(names.items[i]) && names.items[i][1];
}

/* A model of format 1 has only a digest of its columns' names. */
static int check_digest(const ls_columns *self, ls_error *err) {
    const ls_csv_table *table = self->table;
    if (table->trained.width || !table->names.items) return 0;
    int64_t digest = ls_digest_of_names(table->names.items, self->inputs);
    bool renamed = digest >> 32 != table->trained.digest >> 32;
    if (renamed && table->source->request.settings->inputs) return 0;
    return ls_compare_names(digest, table->trained.digest, table->source->paths.items[0],
                            "the training data", err);
}

static int start(ls_columns *self, ls_csv_table *table, int64_t most_rows, ls_error *err) {
    const ls_source_request *request = &table->source->request;
    *self = (ls_columns){.table = table};
    LS_TRY(LS_NEW(self->taken, table->names.count, &table->source->pool, err));
    if (request->wants_inputs) LS_TRY(take_given_inputs(self, err));
    if (request->wants_labels)
        LS_TRY(take_given_labels(self, err));
    else
        set_labels_aside(self);
    return ls_take_stock(&self->stock, table, most_rows, err);
}

int ls_find_columns(ls_columns *columns, ls_csv_table *table, ls_error *err) {
    const ls_source_request *request = &table->source->request;
    LS_TRY(start(columns, table, INT64_MAX, err));
    if (columns->by_place) LS_TRY(ls_check_places(columns, err));
    if (request->wants_names && !columns->inputs.count) LS_TRY(ls_guess_file_names(columns, err));
    if (request->wants_labels && !columns->labels.count) LS_TRY(ls_guess_labels(columns, err));
    if (!request->wants_inputs) return 0;
    if (!columns->inputs.count) LS_TRY(ls_guess_inputs(columns, err));
    return check_digest(columns, err);
}

int ls_glance_at_columns(ls_columns *columns, ls_csv_table *table, ls_error *err) {
    return start(columns, table, ROWS_TRIED, err);
}
