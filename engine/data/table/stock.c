#include "data/table/stock.h"

#include <math.h>
#include <string.h>

#include "data/digest.h"

typedef struct {
    ls_csv_table *table;
    ls_column_facts *facts[2]; /* by notation */
    int64_t numbers[2];
    ls_error doubt; /* about the first number that the two notations read differently */
} counter;

static void add_text(ls_column_facts *facts, const char *cell) {
    int64_t length = (int64_t)strlen(cell), earlier = facts->texts++;
    facts->letters += length;
    facts->amounts += ls_cell_is_amount(cell);
    if (facts->repeats && facts->varies) return;
    uint64_t digest = ls_digest(0, cell, length);
    for (int64_t i = 0; i < ls_min(earlier, LS_COUNT(facts->first_texts)); i++)
        facts->repeats |= facts->first_texts[i] == digest;
    if (earlier < LS_COUNT(facts->first_texts)) facts->first_texts[earlier] = digest;
    facts->varies |= digest != *facts->first_texts;
    if (earlier) return;
    length = ls_min(length, LS_SIZEOF(facts->example) - 1);
    while (length && (cell[length] & 0xc0) == 0x80) /* inside a letter */
        length--;
    memcpy(facts->example, cell, (size_t)length);
}

static void add_number(ls_column_facts *facts, double number) {
    if (!facts->numbers || number < facts->least) facts->least = number;
    if (!facts->numbers || number > facts->most) facts->most = number;
    facts->fractional |= number != floor(number);
    facts->strays += !ls_is_byte(number);
    facts->counted +=
        (facts->least == 0 || facts->least == 1) && number == facts->least + (double)facts->numbers;
    facts->sum += number;
    facts->numbers++;
}

/* Each cell is read in both notations, and in the end the one that makes more numbers wins. */
static void add_cell(counter *self, int64_t column) {
    const ls_source_request *request = &self->table->source->request;
    const char *cell = ls_csv_table_cell(self->table, column);
    double values[2];
    ls_spill_pass(2 * LS_SIZEOF(ls_column_facts));
    bool is_number[2] = {ls_cell_number(&values[0], cell, 0), ls_cell_number(&values[1], cell, 1)};
    bool is_text = !is_number[0] && !is_number[1];
    int64_t strays = 0, length = is_text ? ls_cell_list(NULL, 0, &strays, cell) : 0;
    bool is_file = (is_text || request->wants_names) && ls_names_a_file(request, cell);
    for (int notation = 0; notation < 2; notation++) {
        ls_column_facts *facts = &self->facts[notation][column];
        self->numbers[notation] += is_number[notation];
        if (is_number[notation])
            add_number(facts, values[notation]);
        else if (!ls_cell_is_missing(cell))
            add_text(facts, cell);
        else
            facts->letters += (int64_t)strlen(cell);
        facts->files += is_file;
        facts->strays += strays;
        if (length && !facts->lists++) facts->list_length = length;
    }
    /* 1.234 is taken at its word, except between semicolons, which go with decimal commas. */
    if (self->doubt.status || !is_number[0] || !is_number[1] || values[0] == values[1] ||
        (!strchr(cell, ',') && self->table->csv.dialect.separator != ';'))
        return;
    ls_error_set(&self->doubt, LOCKSTEP_BAD_INPUT,
                 "'%s' may mean %g or %g, and no other cell settles it; save the file with commas "
                 "between cells, decimal points, and nothing between thousands",
                 cell, values[0], values[1]);
    ls_place_cell(&self->doubt, self->table, column);
}

static void add_key(ls_pack_source *source, const char *cell) {
    uint64_t digest = ls_digest(0, cell, (int64_t)strlen(cell));
    source->keys.set += digest;
    source->keys.order = ls_digest(source->keys.order, &digest, sizeof digest);
}

static int64_t key_column(ls_names names) {
    for (int64_t i = 0; names.items && i < names.count; i++)
        if (ls_is_id_name(names.items[i]) || (!i && !*names.items[i])) return i;
    return -1;
}

int ls_take_stock(ls_stock *stock, ls_csv_table *table, int64_t most, ls_error *err) {
    static const char *const totals[] = {"total", "totals", "total:", "grand total", "sum", NULL};
    ls_pack_source *source = table->source;
    counter self = {.table = table};
    int64_t key = key_column(table->names), total_rows = 0, last_total = -1;
    ls_error total = {0};
    LS_TRY(LS_NEW(self.facts[LS_DECIMAL_POINT], table->names.count, &source->pool, err));
    LS_TRY(LS_NEW(self.facts[LS_DECIMAL_COMMA], table->names.count, &source->pool, err));
    for (bool found; stock->rows < most; stock->rows++) {
        LS_TRY(ls_csv_table_next(&found, table, err));
        if (!found) break;
        for (int64_t i = 0; i < table->names.count; i++)
            add_cell(&self, i);
        if (key >= 0) add_key(source, ls_csv_table_cell(table, key));
        if (ls_is_among(ls_csv_table_cell(table, 0), totals) && !total_rows++) {
            last_total = stock->rows;
            ls_error_set(&total, LOCKSTEP_BAD_INPUT,
                         "this looks like a row of totals, not a sample; take it out");
            ls_place_cell(&total, table, 0);
        }
        LS_TRY(ls_pack_attend(source->request.job, err));
    }
    stock->notation = self.numbers[LS_DECIMAL_COMMA] > self.numbers[LS_DECIMAL_POINT];
    stock->facts = self.facts[stock->notation];
    source->keys.shuffled = key >= 0 && ls_numbers_the_rows(&stock->facts[key], stock->rows) &&
                            stock->facts[key].counted < stock->rows;
    if (total_rows && last_total == stock->rows - 1) return (*err = total).status;
    if (self.doubt.status && self.numbers[0] == self.numbers[1]) return (*err = self.doubt).status;
    if (stock->rows) return 0;
    return LS_REFUSE(err, "%s: has a header but no rows; export it again", source->paths.items[0]);
}
