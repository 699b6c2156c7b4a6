/* The files carry no mark, so all of one must be just as predict would have written it. */
#include "commands/own_answers.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "data/hdf5/writer.h"
#include "data/predictions.h"

static bool is_own_hdf5(const char *path, int64_t outputs) {
    enum { PROBABILITIES, VALUES, LABELS };
    static const char *const names[] = {"probabilities", "values", "labels", "classes",
                                        "files",         "rows",   "index",  NULL};
    ls_written_file file;
    if (!ls_writer_recognize(&file, path, names) || file.has_attributes) return false;
    for (int i = 0; names[i]; i++)
        if (file.datasets[i].has_attributes) return false;
    const ls_written_dataset *found = file.datasets;
    bool classes = found[LABELS].axes;
    const ls_written_dataset *scores = &found[classes ? PROBABILITIES : VALUES];
    /* Anyone may call a dataset "values". */
    return scores->axes == 2 && scores->element.kind == LS_REAL && scores->element.bytes == 4 &&
           !found[classes ? VALUES : PROBABILITIES].axes &&
           (classes || !outputs || scores->width == outputs);
}

typedef struct {
    FILE *file;
    char cell[32]; /* the start of the last one read */
    int end;       /* what came after it: a comma, a newline or EOF */
    bool labels;   /* these three are the columns after `index` */
    int64_t numbers, origins;
    bool has_long_number;
} csv_reader;

static const char *next_cell(csv_reader *csv) {
    size_t length = 0;
    bool quoted = false;
    while ((csv->end = getc_unlocked(csv->file)) != EOF &&
           (quoted || (csv->end != ',' && csv->end != '\n'))) {
        quoted ^= csv->end == '"';
        if (length + 1 < sizeof csv->cell) csv->cell[length++] = (char)csv->end;
    }
    csv->cell[length] = '\0';
    return csv->cell;
}

static bool read_header(csv_reader *csv) {
    if (strcmp(next_cell(csv), "index") != 0) return false;
    for (int64_t column = 0; csv->end == ','; column++) {
        const char *name = next_cell(csv);
        ls_phrase value = ls_phrase_of("value_%" PRId64, column);
        if (!column && !strcmp(name, "label"))
            csv->labels = true;
        else if (csv->labels ? column == 1 && !strcmp(name, "probability")
                             : !strcmp(name, value.text) || (!column && !strcmp(name, "value")))
            csv->numbers++;
        else if (csv->origins < 2 && !strcmp(name, csv->origins ? "row" : "file"))
            csv->origins++;
        else
            return false;
    }
    return csv->numbers && csv->end == '\n';
}

static bool is_printed_float(csv_reader *csv, const char *cell) {
    float number = strtof(cell, NULL);
    csv->has_long_number =
        csv->has_long_number || strcmp(ls_phrase_of("%.7g", number).text, cell) != 0;
    return !strcmp(ls_phrase_of("%.9g", number).text, cell);
}

/* Its first cell has been read. */
static bool read_row(csv_reader *csv, int64_t *last_index) {
    int64_t index = strtoll(csv->cell, NULL, 10);
    if (index <= *last_index || strcmp(ls_phrase_of("%" PRId64, index).text, csv->cell) != 0)
        return false;
    *last_index = index;
    for (int64_t column = -csv->labels; column < csv->numbers + csv->origins; column++) {
        if (csv->end != ',') return false;
        const char *cell = next_cell(csv);
        if (column >= 0 && column < csv->numbers && !is_printed_float(csv, cell)) return false;
    }
    return csv->end == '\n';
}

static bool is_own_csv(const char *path, ls_comm *comm) {
    csv_reader csv = {.file = fopen(path, "rbe")};
    if (!csv.file) return false;
    bool own = read_header(&csv);
    int64_t index = -1;
    while (own && (*next_cell(&csv) || csv.end != EOF)) {
        own = read_row(&csv, &index);
        ls_comm_pulse(comm);
    }
    own = own && index >= 0 && !ferror(csv.file);
    (void)fclose(csv.file);
    /* Anyone may head a table "index,value", but hardly print fp32 to nine digits under it. */
    return own && (csv.labels || csv.has_long_number);
}

bool ls_holds_own_answers(const char *path, int64_t outputs, ls_comm *comm) {
    return ls_predictions_are_hdf5(path) ? is_own_hdf5(path, outputs) : is_own_csv(path, comm);
}
