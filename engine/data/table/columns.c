#include "data/table/columns.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "data/digest.h"

enum { MOST_GUESSED_CLASSES = 100, MOST_LISTED = 12, LONGEST_USUAL_LABEL = 30 };
enum { MOST_UNREPEATED_LABELS = 20 };

typedef struct {
    ls_columns *found;
    ls_sheet *sheet;
    ls_pack_source *source;
    const char *path;
    bool *taken; /* by column */
} chooser;

/* ---- What the columns hold ---- */

static void add_text(ls_column_facts *facts, const char *cell) {
    int64_t length = (int64_t)strlen(cell), earlier = facts->texts++;
    if (facts->repeats) return;
    uint64_t digest = ls_digest(0, cell, length);
    for (int64_t i = 0; i < ls_min(earlier, LS_COUNT(facts->first_texts)); i++)
        facts->repeats |= facts->first_texts[i] == digest;
    if (earlier < LS_COUNT(facts->first_texts)) facts->first_texts[earlier] = digest;
    if (earlier) return;
    length = ls_min(length, LS_SIZEOF(facts->example) - 1);
    while (length && (cell[length] & 0xc0) == 0x80) /* inside a letter */
        length--;
    memcpy(facts->example, cell, (size_t)length);
}

static bool add_cell(ls_column_facts *facts, double *number, const char *cell,
                     ls_notation notation) {
    if (!ls_cell_number(number, cell, notation)) {
        if (!ls_cell_is_missing(cell)) add_text(facts, cell);
        facts->letters += (int64_t)strlen(cell);
        return false;
    }
    if (!facts->numbers || *number < facts->least) facts->least = *number;
    if (!facts->numbers || *number > facts->most) facts->most = *number;
    facts->fractional |= *number != floor(*number);
    facts->numbers++;
    return true;
}

static bool is_total(const ls_sheet *sheet) {
    return ls_is_among(ls_sheet_cell(sheet, 0), (const char *const[]){"total", "totals", "total:",
                                                                      "grand total", "sum", NULL});
}

/* 1.234 is taken at its word, except between semicolons, which go with decimal commas. */
static bool may_mislead(const ls_sheet *sheet, const char *cell) {
    return strchr(cell, ',') || sheet->csv.dialect.separator == ';';
}

/* Each cell is read in both notations, and the one that makes more numbers wins. */
static int take_stock(chooser *self, ls_error *err) {
    ls_sheet *sheet = self->sheet;
    ls_column_facts *facts[2];
    int64_t numbers[2] = {0}, totals = 0, last_total = -1;
    ls_error doubt = {0}, total = {0};
    LS_TRY(LS_NEW(facts[LS_DECIMAL_POINT], sheet->width, &self->source->pool, err));
    LS_TRY(LS_NEW(facts[LS_DECIMAL_COMMA], sheet->width, &self->source->pool, err));
    for (bool found;; self->found->rows++) {
        LS_TRY(ls_sheet_next(&found, sheet, err));
        if (!found) break;
        for (int64_t i = 0; i < sheet->width; i++) {
            const char *cell = ls_sheet_cell(sheet, i);
            double values[2];
            bool by_point =
                add_cell(&facts[LS_DECIMAL_POINT][i], &values[0], cell, LS_DECIMAL_POINT);
            bool by_comma =
                add_cell(&facts[LS_DECIMAL_COMMA][i], &values[1], cell, LS_DECIMAL_COMMA);
            numbers[LS_DECIMAL_POINT] += by_point;
            numbers[LS_DECIMAL_COMMA] += by_comma;
            if (doubt.status || !by_point || !by_comma || values[0] == values[1] ||
                !may_mislead(sheet, cell))
                continue;
            ls_error_set(&doubt, LOCKSTEP_BAD_INPUT,
                         "'%s' may mean %g or %g, and no other cell settles it; save the file with "
                         "commas between cells, decimal points, and nothing between thousands",
                         cell, values[0], values[1]);
            ls_sheet_place(&doubt, sheet, i);
        }
        if (is_total(sheet) && !totals++) {
            last_total = self->found->rows;
            ls_error_set(&total, LOCKSTEP_BAD_INPUT,
                         "this looks like a row of totals, not a sample; take it out");
            ls_sheet_place(&total, sheet, 0);
        }
        LS_TRY(ls_pack_attend(self->source->request.job, err));
    }
    self->found->notation =
        numbers[LS_DECIMAL_COMMA] > numbers[LS_DECIMAL_POINT] ? LS_DECIMAL_COMMA : LS_DECIMAL_POINT;
    self->found->facts = facts[self->found->notation];
    if (totals && last_total == self->found->rows - 1) return (*err = total).status;
    if (doubt.status && numbers[0] == numbers[1]) return (*err = doubt).status;
    return self->found->rows
               ? 0
               : LS_REFUSE(err, "%s: has a header but no rows; export it again", self->path);
}

/* ---- Columns that the user names ---- */

static int take(ls_column_list *list, chooser *self, int64_t column, ls_error *err) {
    LS_TRY(LS_GROW(list->items, list->count, &self->source->pool, err));
    list->items[list->count++] = column;
    self->taken[column] = true;
    return 0;
}

/* By name, or else by number from 1. Returns -1 if there is none. */
static int64_t column_named(const ls_sheet *sheet, const char *name, size_t length) {
    for (; length && *name == ' '; length--)
        name++;
    while (length && name[length - 1] == ' ')
        length--;
    for (int pass = 0; sheet->names && pass < 2; pass++)
        for (int64_t i = 0; i < sheet->width; i++)
            if (strlen(sheet->names[i]) == length &&
                !(pass ? strncasecmp : strncmp)(sheet->names[i], name, length))
                return i;
    char *end;
    int64_t number = strtoll(name, &end, 10);
    return end == name + length && number >= 1 && number <= sheet->width ? number - 1 : -1;
}

static int refuse_name(const chooser *self, const char *key, const char *name, size_t length,
                       ls_error *err) {
    const ls_sheet *sheet = self->sheet;
    char known[1400] = "";
    for (int64_t i = 0; sheet->names && i < ls_min(sheet->width, MOST_LISTED); i++)
        ls_append(known, sizeof known, "%s%s", i ? ", " : ": ",
                  ls_sheet_column_text(sheet, i).text);
    return LS_REFUSE(err,
                     "%s: no column '%.*s'; set %s to a name, or a number from 1, of its %s%s%s",
                     self->path, (int)ls_min((int64_t)length, 100), name, key,
                     ls_counted(sheet->width, "column").text, known,
                     sheet->names && sheet->width > MOST_LISTED ? ", ..." : "");
}

/* `names` are parted by commas, and each may be a range FIRST..LAST. */
static int take_named(ls_column_list *list, chooser *self, const char *key, const char *names,
                      ls_error *err) {
    bool whole = column_named(self->sheet, names, strlen(names)) >= 0;
    do {
        size_t length = whole ? strlen(names) : strcspn(names, ",");
        const char *dots = memmem(names, length, "..", 2);
        int64_t first = column_named(self->sheet, names, length), last = first;
        if (first < 0 && dots) {
            first = column_named(self->sheet, names, (size_t)(dots - names));
            last = column_named(self->sheet, dots + 2, length - (size_t)(dots + 2 - names));
        }
        if (first < 0 || last < first) return refuse_name(self, key, names, length, err);
        for (int64_t column = first; column <= last; column++) {
            if (self->taken[column])
                return LS_REFUSE(err, "%s: column %s is named twice; correct inputs or labels",
                                 self->path, ls_sheet_column_text(self->sheet, column).text);
            LS_TRY(take(list, self, column, err));
        }
        names += length;
    } while (*names++);
    return 0;
}

/* ---- Columns that are found ---- */

static const char *name_of(const chooser *self, int64_t column) {
    return self->sheet->names ? self->sheet->names[column] : "?";
}

/* Customer ID, customer_id and PassengerId, but neither humid nor COVID. */
static bool ends_in_id(const char *name) {
    size_t length = strlen(name);
    if (length < 3 || !ls_ends_with(name, "id")) return false;
    unsigned char before = (unsigned char)name[length - 3];
    return strchr(" _-.", before) || (name[length - 2] == 'I' && islower(before));
}

static bool is_empty(const ls_column_facts *facts) {
    return !facts->numbers && !facts->letters;
}

/* Neither empty, nor a row's number or name. */
static bool is_free(const chooser *self, int64_t column) {
    const char *name = name_of(self, column);
    bool index = (!*name && !column) || ends_in_id(name) ||
                 ls_is_among(name, (const char *const[]){"id", "index", "unnamed: 0", NULL});
    return !self->taken[column] && !index && !is_empty(&self->found->facts[column]);
}

static bool is_prose(const chooser *self, int64_t column) {
    const ls_column_facts *facts = &self->found->facts[column];
    return ls_holds_text(facts) &&
           (facts->letters > LONGEST_USUAL_LABEL * facts->texts ||
            ls_is_among(name_of(self, column),
                        (const char *const[]){"text", "review", "sentence", NULL}));
}

static bool could_be_classes(const chooser *self, int64_t column) {
    const ls_column_facts *facts = &self->found->facts[column];
    if (ls_holds_text(facts))
        return !is_prose(self, column) &&
               (facts->repeats || facts->texts <= MOST_UNREPEATED_LABELS);
    return !facts->fractional && facts->least >= -1 && facts->least <= 1 &&
           facts->most > facts->least && facts->most <= MOST_GUESSED_CLASSES;
}

/* A column such as class_id, whose few numbers come again and again, may be the label. */
static bool is_class_id(const chooser *self, int64_t column) {
    const ls_column_facts *facts = &self->found->facts[column];
    return !self->taken[column] && ends_in_id(name_of(self, column)) &&
           could_be_classes(self, column) &&
           (double)facts->numbers > facts->most - facts->least + 1;
}

/* As many values as the shape takes, or as a square image has. */
static bool makes_a_sample(const chooser *self, int64_t values) {
    ls_numbers shape = self->source->request.settings->shape;
    double product = 1, side = round(sqrt((double)(values % 3 ? values : values / 3)));
    for (int i = 0; i < shape.count; i++)
        product *= shape.items[i];
    if (shape.count) return product == (double)values;
    double whole_side = round(sqrt((double)values));
    return values >= 64 &&
           (whole_side * whole_side == (double)values || 3 * side * side == (double)values);
}

static int take_label_by_name(chooser *self, ls_error *err) {
    /* A column named y may well be a coordinate, so any other such name comes first. */
    for (int pass = 0; pass < 2 && !self->found->labels.count; pass++)
        for (int64_t i = 0; i < self->sheet->width; i++)
            if (is_free(self, i) && ls_is_label_name(name_of(self, i)) &&
                (pass || name_of(self, i)[1]))
                LS_TRY(take(&self->found->labels, self, i, err));
    return 0;
}

/* Without such a name, the label is the first or last column, if just one of them could be. */
static int guess_label(chooser *self, ls_error *err) {
    int64_t first = -1, last = -1, count = 0;
    for (int64_t i = 0; i < self->sheet->width; i++) {
        if (!is_free(self, i) && !is_class_id(self, i)) continue;
        last = i;
        if (!count++) first = i;
    }
    bool needs_inputs = self->source->request.wants_inputs && !self->found->inputs.count;
    ls_column_list *labels = &self->found->labels;
    if (!self->source->request.wants_inputs && count == 1) return take(labels, self, first, err);
    if (count <= needs_inputs || (needs_inputs && makes_a_sample(self, count))) return 0;
    bool text_first = ls_holds_text(&self->found->facts[first]) && could_be_classes(self, first);
    bool text_last = ls_holds_text(&self->found->facts[last]) && could_be_classes(self, last);
    /* Beside one other column, short text may be the input. */
    bool by_text = count > 2 && text_first != text_last;
    if (by_text ? text_first : could_be_classes(self, first))
        LS_TRY(take(labels, self, first, err));
    if (last > first && (by_text ? text_last : could_be_classes(self, last)))
        LS_TRY(take(labels, self, last, err));
    if (labels->count == 1)
        ls_say(&self->source->request.job->voice, LOCKSTEP_NOTICE,
               "%s: taking column %s for the labels; labels=COLUMN or labels=none says otherwise",
               self->path, ls_sheet_column_text(self->sheet, *labels->items).text);
    return 0;
}

static int find_label(chooser *self, ls_error *err) {
    const ls_column_list *labels = &self->found->labels;
    LS_TRY(take_label_by_name(self, err));
    if (!labels->count) LS_TRY(guess_label(self, err));
    if (labels->count > 1)
        return LS_REFUSE(err,
                         "%s: cannot tell whether column %s or %s holds the labels; set labels to "
                         "one of them, or to none",
                         self->path, ls_sheet_column_text(self->sheet, labels->items[0]).text,
                         ls_sheet_column_text(self->sheet, labels->items[1]).text);
    if (labels->count) return 0;
    if (!self->source->request.wants_inputs)
        return LS_REFUSE(
            err, "%s: cannot tell which column holds the labels; name it with labels=COLUMN",
            self->path);
    ls_say(&self->source->request.job->voice, LOCKSTEP_NOTICE,
           "%s: found no column of labels; if there is one, name it with labels=COLUMN",
           self->path);
    return 0;
}

/* The columns of numbers, unless there are none or one column is prose. */
static int find_inputs(chooser *self, ls_error *err) {
    const ls_column_facts *facts = self->found->facts;
    int64_t text = -1, numeric = 0;
    for (int64_t i = 0; i < self->sheet->width; i++) {
        if (!is_free(self, i)) continue;
        numeric += !ls_holds_text(&facts[i]);
        if (ls_holds_text(&facts[i]) && (text < 0 || facts[i].letters > facts[text].letters))
            text = i;
    }
    if (text >= 0 && !numeric) return take(&self->found->inputs, self, text, err);
    if (text >= 0 && is_prose(self, text))
        return LS_REFUSE(err,
                         "%s: cannot tell whether the inputs are the text in column %s or the "
                         "numbers beside it; name them with inputs=COLUMN or inputs=FIRST..LAST",
                         self->path, ls_sheet_column_text(self->sheet, text).text);
    for (int64_t i = 0; i < self->sheet->width; i++)
        if (is_free(self, i) && !ls_holds_text(&facts[i]))
            LS_TRY(take(&self->found->inputs, self, i, err));
    if (numeric) return 0;
    return LS_REFUSE(
        err, "%s: has no column left for the inputs; if it holds labels, put --labels before it",
        self->path);
}

static void mention_left_out(const chooser *self) {
    enum { EMPTY, NAMING, TEXT, REASONS };
    static const char *const reasons[] = {
        " (empty)", " (taken for an ID; inputs=A,B,C chooses the columns)",
        " (text; an input needs plain numbers, without currency signs, % or units)"};
    char lists[REASONS][1800] = {""};
    int64_t counts[REASONS] = {0};
    for (int64_t i = 0; i < self->sheet->width; i++) {
        const ls_column_facts *facts = &self->found->facts[i];
        int why = is_empty(facts) ? EMPTY : !is_free(self, i) ? NAMING : TEXT;
        if (self->taken[i] || counts[why]++ >= MOST_LISTED) continue;
        ls_append(lists[why], sizeof *lists, "%s%s", *lists[why] ? ", " : "",
                  ls_sheet_column_text(self->sheet, i).text);
        if (why == TEXT) ls_append(lists[why], sizeof *lists, " with '%s'", facts->example);
    }
    for (int why = 0; why < REASONS; why++)
        if (counts[why])
            ls_say(&self->source->request.job->voice, LOCKSTEP_NOTICE,
                   "%s: leaving out column%s %s%s%s", self->path, counts[why] > 1 ? "s" : "",
                   lists[why], counts[why] > MOST_LISTED ? ", ..." : "", reasons[why]);
}

static void mention_inputs(const chooser *self) {
    ls_column_list inputs = self->found->inputs;
    char list[1400] = "";
    for (int64_t i = 0; i < inputs.count; i++)
        if (i < MOST_LISTED - 1 || i == inputs.count - 1)
            ls_append(list, sizeof list, "%s%s",
                      i >= MOST_LISTED ? ", ..., "
                      : i              ? ", "
                                       : "",
                      ls_sheet_column_text(self->sheet, inputs.items[i]).text);
    ls_say(&self->source->request.job->voice, LOCKSTEP_NOTICE, "%s: taking %s for the inputs: %s",
           self->path, ls_counted(inputs.count, "column").text, list);
}

int ls_find_columns(ls_columns *columns, ls_sheet *sheet, ls_error *err) {
    ls_pack_source *source = sheet->source;
    const ls_source_request *request = &source->request;
    const char *inputs = request->settings->inputs, *labels = request->settings->labels;
    chooser self = {columns, sheet, source, .path = source->paths.items[0]};
    LS_TRY(LS_NEW(self.taken, sheet->width, &source->pool, err));
    if (request->wants_inputs && inputs)
        LS_TRY(take_named(&columns->inputs, &self, "inputs", inputs, err));
    if (request->wants_labels && labels)
        LS_TRY(take_named(&columns->labels, &self, "labels", labels, err));
    LS_TRY(take_stock(&self, err));
    if (request->wants_labels && !labels) LS_TRY(find_label(&self, err));
    if (!request->wants_inputs || inputs) return 0;
    /* Labels that are not wanted are still no input. */
    for (int64_t i = 0; !request->wants_labels && i < sheet->width; i++)
        self.taken[i] = labels ? i == column_named(sheet, labels, strlen(labels))
                               : ls_is_label_name(name_of(&self, i)) && name_of(&self, i)[1];
    LS_TRY(find_inputs(&self, err));
    mention_inputs(&self);
    mention_left_out(&self);
    return 0;
}
