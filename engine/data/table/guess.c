#include "data/table/guess.h"

#include <inttypes.h>
#include <math.h>
#include <strings.h>

enum { MOST_CLASSES = 100, FEW_VALUES = 10, LONGEST_LABEL = 30, FEW_ROWS = 20, MANY_FEATURES = 16 };

typedef bool column_test(const ls_columns *self, int64_t column);

static const char *name_of(const ls_columns *self, int64_t column) {
    return self->table->names.items ? self->table->names.items[column] : "?";
}

static const char *path_of(const ls_columns *self) {
    return self->table->source->paths.items[0];
}

static int gather(ls_column_list *list, const ls_columns *self, column_test *test, ls_error *err) {
    *list = (ls_column_list){0};
    LS_TRY(LS_NEW(list->items, self->table->names.count, &self->table->source->pool, err));
    for (int64_t i = 0; i < self->table->names.count; i++) {
        if (!self->taken[i] && test(self, i)) list->items[list->count++] = i;
        ls_spill_pass(sizeof(ls_column_facts));
    }
    return 0;
}

/* ---- What a column may be ---- */

static bool is_empty(const ls_columns *self, int64_t column) {
    return !self->stock.facts[column].numbers && !self->stock.facts[column].letters;
}

static bool is_id(const ls_columns *self, int64_t column) {
    const char *name = name_of(self, column);
    return !is_empty(self, column) && (ls_is_id_name(name) || (!*name && !column));
}

static bool is_data(const ls_columns *self, int64_t column) {
    return !is_empty(self, column) && !is_id(self, column);
}

static bool is_text(const ls_columns *self, int64_t column) {
    return is_data(self, column) && ls_holds_text(&self->stock.facts[column]);
}

static bool is_numeric(const ls_columns *self, int64_t column) {
    return is_data(self, column) && !is_text(self, column);
}

static bool names_files(const ls_columns *self, int64_t column) {
    return 2 * self->stock.facts[column].files > self->stock.rows;
}

/* Prose, or the pixels of an image. */
static bool is_long_text(const ls_columns *self, int64_t column) {
    const ls_column_facts *facts = &self->stock.facts[column];
    return is_text(self, column) && (facts->letters > LONGEST_LABEL * facts->texts ||
                                     ls_is_text_name(name_of(self, column)));
}

static bool repeats(const ls_column_facts *facts) {
    return ls_holds_text(facts)
               ? facts->repeats
               : !facts->fractional && (double)facts->numbers > facts->most - facts->least + 1;
}

/* An index never repeats, so it is no candidate, but a column such as class_id is. */
static bool may_be_classes(const ls_columns *self, int64_t column) {
    const ls_column_facts *facts = &self->stock.facts[column];
    bool few = is_data(self, column) && self->stock.rows <= FEW_ROWS && facts->counted < 3;
    if (!repeats(facts) && !few) return false;
    if (ls_holds_text(facts))
        return facts->varies && is_text(self, column) && !is_long_text(self, column) &&
               2 * facts->amounts <= facts->texts;
    return *name_of(self, column) && !facts->fractional && fabs(facts->least) <= 1 &&
           facts->most > facts->least && facts->most <= MOST_CLASSES;
}

/* Grades and counts start anywhere. They are never taken for the labels, but they may be. */
static bool is_rival(const ls_columns *self, int64_t column) {
    const ls_column_facts *facts = &self->stock.facts[column];
    bool last = column == self->table->names.count - 1;
    return may_be_classes(self, column) ||
           (is_numeric(self, column) && repeats(facts) && facts->most > facts->least &&
            (last || facts->most - facts->least < FEW_VALUES));
}

static bool is_data_or_classes(const ls_columns *self, int64_t column) {
    return is_data(self, column) || may_be_classes(self, column);
}

static bool has_label_name(const ls_columns *self, int64_t column) {
    return ls_is_label_name(name_of(self, column));
}

/* A y may be a coordinate, and a category an input. */
static bool has_sure_label_name(const ls_columns *self, int64_t column) {
    return has_label_name(self, column) &&
           !ls_is_among(name_of(self, column), (const char *const[]){"y", "category", NULL});
}

/* ---- Labels ---- */

/* As many values as the model or the shape takes, or as a square image has. */
static bool makes_a_sample(const ls_columns *self, int64_t values) {
    int64_t wanted = ls_sample_values(&self->table->source->request);
    double side = sqrt((double)values), colour_side = sqrt((double)values / 3);
    return wanted ? values == wanted
                  : values >= 64 && (side == floor(side) || colour_side == floor(colour_side));
}

static int refuse_labels(const ls_columns *self, ls_column_list candidates, ls_error *err) {
    const ls_source_request *request = &self->table->source->request;
    ls_names names = self->table->names;
    if (!candidates.count)
        return LS_REFUSE(err,
                         "%s: has no column left for the labels; give it one, or name their file "
                         "with train_labels or validation_labels",
                         path_of(self));
    int64_t last = candidates.items[--candidates.count];
    return LS_REFUSE(
        err, "%s: cannot tell whether column %s%s%s holds the labels; name it with labels=COLUMN%s",
        path_of(self), ls_list_columns(names, candidates).text, candidates.count ? " or " : "",
        ls_column_text(names, last).text,
        !request->wants_inputs   ? ""
        : request->model.targets ? ", or their file with train_labels or validation_labels"
                                 : ", or set labels=none");
}

static int take_by_name(ls_columns *self, ls_column_list free, ls_error *err) {
    ls_column_list named;
    LS_TRY(gather(&named, self, has_sure_label_name, err));
    bool sure = named.count;
    if (!sure) LS_TRY(gather(&named, self, has_label_name, err));
    if (named.count != 1) return named.count ? refuse_labels(self, named, err) : 0;
    int64_t column = *named.items, last = free.count ? free.items[free.count - 1] : column;
    bool coordinate = column && !strcasecmp(name_of(self, column - 1), "x") && free.count > 2;
    if (!sure && !ls_guess_is_proved(self->table) &&
        (coordinate || (last != column && may_be_classes(self, last))))
        return refuse_labels(self, free, err);
    return ls_take_column(&self->labels, self, column, err);
}

/* The first or the last column, if no other could be classes. Pixels are not asked. */
static int take_by_values(ls_columns *self, ls_column_list free, ls_error *err) {
    bool shared = self->table->source->request.wants_inputs && !self->inputs.count;
    if (free.count <= shared || (shared && makes_a_sample(self, free.count))) return 0;
    ls_column_list found, ends = {(int64_t[2]){0}, 0};
    LS_TRY(gather(&found, self, may_be_classes, err));
    for (int64_t i = 0; i < found.count; i++)
        if (found.items[i] == free.items[0] || found.items[i] == free.items[free.count - 1])
            ends.items[ends.count++] = found.items[i];
    if (!ends.count) return 0;
    bool proved = ls_guess_is_proved(self->table);
    if (proved || (shared && makes_a_sample(self, free.count - 1)))
        found = ends;
    else
        LS_TRY(gather(&found, self, is_rival, err));
    if (proved && found.count > 1)
        found = (ls_column_list){found.items + !is_text(self, *found.items), 1};
    if (found.count > 1) return refuse_labels(self, found, err);
    return ls_take_column(&self->labels, self, *found.items, err);
}

/* A column that the model's table had beside its labels is not those labels. */
static int check_not_passed_over(const ls_columns *self, ls_error *err) {
    const ls_table_record *trained = &self->table->trained;
    if (!trained->names || !trained->labels.count || !self->table->names.items) return 0;
    ls_names before = {trained->names, trained->width};
    if (ls_match_names(NULL, before, self->table->names.items, self->labels)) return 0;
    return LS_REFUSE(
        err, "%s: lacks the model's labels, %s; add them, or name others with labels=COLUMN",
        path_of(self), ls_list_columns(before, trained->labels).text);
}

int ls_guess_labels(ls_columns *self, ls_error *err) {
    const ls_pack_source *source = self->table->source;
    const ls_source_request *request = &source->request;
    ls_column_list free;
    LS_TRY(gather(&free, self, is_data_or_classes, err));
    LS_TRY(take_by_name(self, free, err));
    if (self->labels.count) return check_not_passed_over(self, err);
    if ((!request->wants_inputs || request->wants_names) && free.count == 1)
        return ls_take_column(&self->labels, self, *free.items, err);
    /* Any column may hold values to predict, and the model's own labels are not here. */
    if (ls_guess_is_proved(self->table) ||
        (request->model.targets != LS_VALUE_TARGETS && !self->table->trained.labels.count))
        LS_TRY(take_by_values(self, free, err));
    if (self->labels.count)
        ls_say(ls_source_log(source), LOCKSTEP_NOTICE,
               "%s: taking column %s for the labels; labels=COLUMN or labels=none says otherwise",
               path_of(self), ls_column_text(self->table->names, *self->labels.items).text);
    else if (request->model.targets || !request->wants_inputs)
        return refuse_labels(self, free, err);
    else
        ls_say(ls_source_log(source), LOCKSTEP_NOTICE,
               "%s: found no column of labels; if there is one, name it with labels=COLUMN",
               path_of(self));
    return 0;
}

/* ---- Inputs ---- */

static int check_text_beside(const ls_columns *self, int64_t column, int64_t numeric,
                             ls_error *err) {
    const ls_column_facts *facts = &self->stock.facts[column];
    ls_phrase name = ls_column_text(self->table->names, column);
    if (2 * facts->amounts > facts->texts)
        return LS_REFUSE(
            err,
            "%s: column %s has '%s', and an input needs plain numbers, without "
            "currency signs, %% or units; correct it, or choose others with inputs=A,B,C",
            path_of(self), name.text, facts->example);
    bool files = names_files(self, column);
    if (files ? numeric >= MANY_FEATURES : !is_long_text(self, column)) return 0;
    return LS_REFUSE(err,
                     "%s: cannot tell whether the inputs are the %s in column %s or what is beside "
                     "it; name them with inputs=COLUMN or inputs=FIRST..LAST",
                     path_of(self), files ? "photos" : "text", name.text);
}

static int mention(const ls_columns *self, column_test *test, const char *reason, ls_error *err) {
    ls_column_list list;
    LS_TRY(gather(&list, self, test, err));
    if (list.count)
        ls_say(ls_source_log(self->table->source), LOCKSTEP_NOTICE,
               "%s: leaving out column%s %s (%s)", path_of(self), list.count > 1 ? "s" : "",
               ls_list_columns(self->table->names, list).text, reason);
    return 0;
}

static int check_inputs(const ls_columns *self, ls_column_list texts, int64_t numeric,
                        ls_error *err) {
    const ls_column_facts *facts = self->stock.facts;
    ls_names names = self->table->names;
    int64_t first = *self->inputs.items, rows = self->stock.rows;
    if (ls_guess_is_proved(self->table) ||
        (names.items &&
         ls_digest_of_names(names.items, self->inputs) == self->table->trained.digest))
        return 0;
    if (numeric > 1 && ls_numbers_the_rows(&facts[first], rows) && rows > FEW_ROWS / 2)
        return LS_REFUSE(err,
                         "%s: column %s counts the rows, so it may be an index and not an input; "
                         "name the inputs with inputs=FIRST..LAST",
                         path_of(self), ls_column_text(names, first).text);
    /* Amounts may be all that a table has, and they are no words. */
    for (int64_t i = 0; i < texts.count; i++)
        if (!self->taken[texts.items[i]] || 2 * facts[texts.items[i]].amounts > rows)
            LS_TRY(check_text_beside(self, texts.items[i], numeric, err));
    return 0;
}

/* The columns of numbers, or if there are none, the one of the longest text. */
int ls_guess_inputs(ls_columns *self, ls_error *err) {
    ls_column_list inputs, texts;
    LS_TRY(gather(&inputs, self, is_numeric, err));
    LS_TRY(gather(&texts, self, is_text, err));
    int64_t numeric = inputs.count, *longest = texts.items;
    if (!numeric && !texts.count)
        return LS_REFUSE(
            err,
            "%s: has no column left for the inputs; if it holds labels, put --labels before it",
            path_of(self));
    for (int64_t *text = texts.items; text < texts.items + texts.count; text++)
        if (self->stock.facts[*text].letters > self->stock.facts[*longest].letters) longest = text;
    if (!numeric) inputs = (ls_column_list){longest, 1};
    for (int64_t i = 0; i < inputs.count; i++)
        LS_TRY(ls_take_column(&self->inputs, self, inputs.items[i], err));
    LS_TRY(check_inputs(self, texts, numeric, err));
    ls_say(ls_source_log(self->table->source), LOCKSTEP_NOTICE, "%s: taking %s for the inputs: %s",
           path_of(self), ls_counted(inputs.count, "column").text,
           ls_list_columns(self->table->names, inputs).text);
    LS_TRY(mention(self, is_empty, "empty", err));
    LS_TRY(mention(self, is_id, "taken for an ID; inputs=A,B,C chooses the columns", err));
    return mention(self, is_text, "text; an input needs numbers", err);
}

/* ---- Places ---- */

static bool cannot_be_classes(const ls_columns *self, int64_t column) {
    const ls_column_facts *facts = &self->stock.facts[column];
    return !ls_holds_text(facts) && (facts->fractional || facts->most > MOST_CLASSES ||
                                     (facts->most == facts->least && self->stock.rows > FEW_ROWS));
}

bool ls_has_classes_at_one_end(const ls_columns *self) {
    return self->labels.count == 1 && may_be_classes(self, *self->labels.items) &&
           (!*self->labels.items || *self->labels.items == self->table->names.count - 1);
}

int ls_check_places(const ls_columns *self, ls_error *err) {
    const ls_table_record *trained = &self->table->trained;
    int64_t rows = self->stock.rows;
    if (!*trained->inputs.items && (trained->names || !trained->inputs_setting) &&
        rows > FEW_ROWS / 2 && ls_numbers_the_rows(self->stock.facts, rows))
        return LS_REFUSE(err,
                         "%s: column 1 counts the rows, so it may be an index and not the model's "
                         "first input; take it out, or name the inputs with inputs=FIRST..LAST",
                         path_of(self));
    int64_t labels = trained->classes_at_end ? *trained->labels.items : -1;
    int64_t other = labels ? 0 : trained->width - 1;
    if (labels < 0 || !cannot_be_classes(self, labels) || !may_be_classes(self, other)) return 0;
    return LS_REFUSE(err,
                     "%s: the model's table had its labels in column %" PRId64
                     ", and this one seems to in column %" PRId64
                     "; name the columns with inputs=FIRST..LAST labels=COLUMN",
                     path_of(self), labels + 1, other + 1);
}

/* ---- Files ---- */

/* Labels 0, 1 and 2 name the files 0.png to 2.png too, but they repeat far more than by a slip. */
static bool is_key(const ls_column_facts *facts) {
    return ls_holds_text(facts)
               ? facts->files || !facts->repeats
               : 2 * (double)facts->numbers <= 3 * (facts->most - facts->least + 1);
}

static int score_as_file_names(const ls_columns *self, int64_t column) {
    const ls_column_facts *facts = &self->stock.facts[column];
    const char *name = name_of(self, column);
    bool index = (!*name || !strncasecmp(name, "unnamed: 0", 10)) && !ls_holds_text(facts);
    if (self->taken[column] || index || has_sure_label_name(self, column) || is_empty(self, column))
        return 0;
    return 1 + 4 * is_key(facts) + (facts->files ? 2 + ls_holds_text(facts) : is_id(self, column));
}

int ls_guess_file_names(ls_columns *self, ls_error *err) {
    ls_column_list best = {0};
    LS_TRY(LS_NEW(best.items, self->table->names.count, &self->table->source->pool, err));
    for (int64_t i = 0, most = 1; i < self->table->names.count; i++) {
        int score = score_as_file_names(self, i);
        if (score > most) best.count = 0;
        if (score >= most) best.items[best.count++] = i;
        most = ls_max(most, score);
    }
    if (best.count == 1) return ls_take_column(&self->inputs, self, *best.items, err);
    return LS_REFUSE(err,
                     "%s: cannot tell which column names the files%s%s; give it one, and name it "
                     "with inputs=COLUMN",
                     path_of(self), best.count ? ", of " : "",
                     ls_list_columns(self->table->names, best).text);
}

bool ls_has_file_names(const ls_columns *self) {
    bool found = self->inputs.count && self->stock.facts[*self->inputs.items].files;
    for (int64_t i = 0; i < self->table->names.count; i++)
        found |= score_as_file_names(self, i) && self->stock.facts[i].files &&
                 is_key(&self->stock.facts[i]);
    return found && self->table->names.count > 1;
}

bool ls_inputs_are_files(const ls_columns *self) {
    static const char *const notes[] = {"fold",  "kfold",    "split", "width",    "height",
                                        "depth", "channels", "size",  "is_valid", NULL};
    if (self->inputs.count)
        return self->inputs.count == 1 && names_files(self, *self->inputs.items);
    int64_t files = 0, numeric = 0;
    bool labelled = self->table->source->request.settings->labels;
    for (int64_t i = 0; i < self->table->names.count; i++) {
        labelled |= has_label_name(self, i);
        if (self->taken[i] || has_label_name(self, i)) continue;
        files += names_files(self, i);
        numeric += is_numeric(self, i) && !ls_is_among(name_of(self, i), notes);
    }
    return files && numeric <= !labelled;
}
