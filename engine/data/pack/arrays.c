/* arrays.c: the source for files of arrays whose rows are samples. */
#include "data/pack/array_file.h"
#include "data/pack/array_list.h"

typedef struct {
    ls_array_file file;
    int opened; /* which file that is */
    int64_t rows_left;
} arrays;

static int open_file(arrays *self, ls_pack_source *source, int index, bool first, ls_error *err) {
    ls_spill_step();
    const char *name = source->paths.items[index];
    LS_TRY(ls_array_file_open(&self->file, name, &source->request, false, err));
    LS_TRY(ls_array_file_start(&self->file, err));
    for (int i = 0; first && i < LS_COUNT(source->names); i++)
        if (self->file.names[i])
            LS_TRY(LS_PRINT(source->names[i], &source->pool, err, "%s", self->file.names[i]));
    self->opened = index;
    self->rows_left = self->file.rows;
    return ls_adopt_forms(source, &self->file, name, first, err);
}

static int next(ls_record *record, ls_pack_source *source, ls_error *err) {
    arrays *self = source->state;
    while (!self->rows_left) {
        if (self->opened + 1 == source->paths.count)
            return LS_REFUSE(err, "%s: changed while it was read; pack it again",
                             source->paths.items[self->opened]);
        LS_TRY(open_file(self, source, self->opened + 1, false, err));
    }
    self->rows_left--;
    return ls_array_file_next(record, &self->file, err);
}

static void close_arrays(ls_pack_source *source) {
    arrays *self = source->state;
    ls_array_file_close(&self->file);
}

int ls_open_arrays(ls_pack_source *source, ls_error *err) {
    arrays *self;
    LS_TRY(LS_NEW(self, 1, &source->pool, err));
    source->state = self;
    source->next = next;
    source->close = close_arrays;
    for (int i = 0; i < source->paths.count; i++) {
        LS_TRY(open_file(self, source, i, !i, err));
        source->rows = ls_min(source->rows + self->file.rows, LS_TOO_LARGE);
    }
    return source->paths.count > 1 ? open_file(self, source, 0, false, err) : 0;
}
