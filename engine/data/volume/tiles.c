#include "data/volume/tiles.h"

#include <math.h>
#include <stdlib.h>

#include "data/internals.h"
#include "data/volume/stack.h"

#define DEVIATION 0.125    /* of the Gaussian, in sides of a tile */
#define LEAST_WEIGHT 1e-3F /* so that a corner, which one tile has alone, stays precise */
enum { LEAST_PIECE_SIDE = 64, PIECE_VALUES = 1 << 17 };

typedef struct {
    int along; /* the axis of the columns */
    ls_size tile, step, piece;
    ls_size held; /* of a column, at most */
    int64_t outputs;
} grid;

struct ls_tiler {
    ls_dataset *dataset;
    ls_subset subset;
    grid grid;
    ls_buffer memory;
    float *weights[LS_SPACE_AXES];
    float *sums; /* for each pixel of `open`, its weighted scores and then its weight */
    float *piece, *scratch;
    ls_box open; /* the part of the column that is not complete */
};

static grid grid_for(const ls_dataset *dataset, const ls_sample_form *form, int64_t outputs,
                     int64_t column_tiles) {
    grid made = {LS_SPACE_AXES - form->axes, ls_size_of(form), .outputs = outputs};
    ls_size largest = dataset ? dataset->volumes->largest : made.tile;
    double overlap = dataset ? dataset->settings->tile_overlap : 0;
    int64_t across = outputs,
            rows = form->axes < 3 ? 1 : llround(floor(sqrt((double)column_tiles)));
    const int64_t tiles[LS_SPACE_AXES] = {1, rows, column_tiles / rows};
    for (int k = LS_WIDTH; k >= 0; k--) {
        made.step.at[k] = ls_max((int64_t)((double)made.tile.at[k] * (1 - overlap)), 1);
        int64_t *piece = &made.piece.at[k];
        *piece = k == made.along ? ls_min(ls_max(PIECE_VALUES / across, 1), made.tile.at[k])
                                 : ls_round_up(LEAST_PIECE_SIDE, made.step.at[k]);
        if (k != made.along && made.tile.at[k] >= largest.at[k]) *piece = largest.at[k];
        *piece = ls_min(*piece, largest.at[k]);
        across = ls_times(across, *piece);
        made.held.at[k] = ls_min(k == made.along ? made.tile.at[k] + *piece
                                                 : ls_round_up(tiles[k] * made.tile.at[k], *piece),
                                 largest.at[k]);
    }
    return made;
}

ls_size ls_piece_size(const ls_dataset *dataset, const ls_sample_form *tile, int64_t outputs) {
    return grid_for(dataset, tile, outputs, 1).piece;
}

static int64_t floats_for(const grid *of) {
    int64_t pixels = ls_volume_of(of->held) + 2 * ls_volume_of(of->piece);
    return ls_times(pixels, of->outputs + 1) + of->tile.at[0] + of->tile.at[1] + of->tile.at[2];
}

int64_t ls_tiler_bytes(const ls_dataset *dataset, const ls_sample_form *form,
                       const ls_loader_request *request) {
    grid of = grid_for(dataset, form, request->outputs, request->column_tiles);
    return 4 * floats_for(&of);
}

int ls_tiler_open(ls_tiler **tiler, ls_dataset *dataset, const ls_loader_request *request,
                  ls_error *err) {
    ls_tiler *self = *tiler = malloc(sizeof *self);
    if (!self) return LS_ERROR(err, LOCKSTEP_NO_FIT, "no memory left to blend tiles");
    *self = (ls_tiler){
        dataset, request->subset,
        .grid = grid_for(dataset, request->tile, request->outputs, request->column_tiles)};
    const grid *of = &self->grid;
    LS_TRY(ls_buffer_reserve(&self->memory, 4 * floats_for(of), err));
    float *next = (float *)self->memory.bytes;
    LS_EACH_AXIS(k) {
        double side = (double)of->tile.at[k];
        self->weights[k] = next;
        for (int64_t i = 0; i < of->tile.at[k]; i++)
            *next++ = (float)exp(-pow(((double)i - (side - 1) / 2) / (DEVIATION * side), 2) / 2);
    }
    self->piece = next;
    self->scratch = self->piece + ls_volume_of(of->piece) * (of->outputs + 1);
    self->sums = self->scratch + ls_volume_of(of->piece) * (of->outputs + 1);
    return 0;
}

void ls_tiler_close(ls_tiler *tiler) {
    if (tiler) ls_buffer_free(&tiler->memory);
    free(tiler);
}

ls_dataset *ls_tiler_dataset(const ls_tiler *tiler) {
    return tiler->dataset;
}

/* ---- The order of tiles ---- */

/* The last is moved back to end with the sample, and a sample that is too short lies in the middle.
 */
static int64_t start_of(const grid *of, ls_size whole, int k, int64_t index) {
    int64_t room = whole.at[k] - of->tile.at[k];
    return room < 0 ? room / 2 : ls_min(index * of->step.at[k], room);
}

static void enter_column(ls_tile *tile, const grid *of) {
    LS_EACH_AXIS(k) {
        int64_t room = ls_max(tile->whole.at[k] - of->tile.at[k], 0), step = of->step.at[k];
        int64_t from = tile->column.start.at[k], to = from + tile->column.size.at[k];
        tile->first.at[k] = from < of->tile.at[k] ? 0 : (from - of->tile.at[k]) / step + 1;
        tile->end.at[k] = room < to ? ls_ceil_div(room, step) + 1 : ls_ceil_div(to, step);
    }
    tile->index = tile->first;
}

static bool next_column(ls_tile *tile, const grid *of) {
    ls_size step = of->held;
    step.at[of->along] = tile->whole.at[of->along];
    if (!ls_next_piece(&tile->column, (ls_box){.size = tile->whole}, step)) return false;
    enter_column(tile, of);
    return true;
}

static bool next_sample(ls_tile *tile, const ls_tiler *self) {
    const ls_dataset *dataset = self->dataset;
    int64_t sample = tile->whole.at[0] ? tile->sample + 1 : 0;
    while (sample < dataset->facts.samples && !ls_dataset_includes(dataset, self->subset, sample))
        sample++;
    if (sample >= dataset->facts.samples) {
        tile->sample = sample;
        return false;
    }
    *tile = (ls_tile){sample, ls_stack_with_sample(dataset->volumes, sample)->size,
                      .starts_sample = true};
    return next_column(tile, &self->grid);
}

bool ls_next_tile(ls_tile *tile, const ls_tiler *tiler) {
    int k = LS_WIDTH;
    if (tile->sample >= tiler->dataset->facts.samples) return false;
    tile->starts_sample = false;
    for (; k >= 0 && ++tile->index.at[k] >= tile->end.at[k]; k--)
        tile->index.at[k] = tile->first.at[k];
    if (k < 0 && !(tile->whole.at[0] && next_column(tile, &tiler->grid)) &&
        !next_sample(tile, tiler))
        return false;
    tile->box.size = tiler->grid.tile;
    LS_EACH_AXIS(axis)
        tile->box.start.at[axis] = start_of(&tiler->grid, tile->whole, axis, tile->index.at[axis]);
    return true;
}

/* ---- Blending ---- */

static void add_scores(ls_tiler *self, const ls_tile *tile, const float *scores) {
    int64_t outputs = self->grid.outputs;
    ls_box part = ls_common_box(tile->box, tile->column);
    const int64_t *start = tile->box.start.at, left = part.start.at[LS_WIDTH];
    LS_EACH_ROW(z, y, part) {
        const float *from = scores + outputs * ls_pixel_in(tile->box, z, y, left);
        const float *across = self->weights[LS_WIDTH] + left - start[LS_WIDTH];
        float *to = self->sums + (outputs + 1) * ls_pixel_in(self->open, z, y, left);
        float of_row = self->weights[LS_DEPTH][z - start[LS_DEPTH]] *
                       self->weights[LS_HEIGHT][y - start[LS_HEIGHT]];
        for (int64_t x = 0; x < part.size.at[LS_WIDTH]; x++) {
            float weight = of_row * across[x] > LEAST_WEIGHT ? of_row * across[x] : LEAST_WEIGHT;
            for (int64_t c = 0; c < outputs; c++)
                *to++ += weight * *from++;
            *to++ += weight;
        }
    }
}

static void divide(ls_tiler *self, ls_box piece) {
    int64_t outputs = self->grid.outputs;
    float *to = self->piece;
    LS_EACH_ROW(z, y, piece) {
        const float *from =
            self->sums + (outputs + 1) * ls_pixel_in(self->open, z, y, piece.start.at[LS_WIDTH]);
        for (int64_t x = 0; x < piece.size.at[LS_WIDTH]; x++, from += outputs + 1)
            for (int64_t c = 0; c < outputs; c++)
                *to++ = from[c] / from[outputs];
    }
}

/* Hands on the column up to `end`, and moves the rest to the front. */
static int hand_on(ls_tiler *self, const ls_tile *tile, int64_t end, ls_piece_reader *reader,
                   void *context, ls_error *err) {
    int along = self->grid.along;
    ls_box done = self->open;
    done.size.at[along] = end - done.start.at[along];
    for (ls_scored_piece piece = {tile->sample, .scores = self->piece, .scratch = self->scratch};
         ls_next_piece(&piece.box, done, self->grid.piece);) {
        piece.ends_sample = true;
        LS_EACH_AXIS(k)
            piece.ends_sample &= piece.box.start.at[k] + piece.box.size.at[k] == tile->whole.at[k];
        divide(self, piece.box);
        LS_TRY(reader(context, &piece, err));
    }
    int64_t each = self->grid.outputs + 1, gone = each * ls_volume_of(done.size);
    int64_t kept = each * ls_volume_of(self->open.size) - gone;
    memmove(self->sums, self->sums + gone, (size_t)kept * sizeof *self->sums);
    memset(self->sums + kept, 0, (size_t)gone * sizeof *self->sums);
    self->open.start.at[along] = end;
    return 0;
}

int ls_blend_tile(ls_tiler *tiler, const ls_tile *tile, const float *scores,
                  ls_piece_reader *reader, void *context, ls_error *err) {
    const grid *of = &tiler->grid;
    int along = of->along;
    if (ls_equal_sizes(tile->index, tile->first)) {
        tiler->open = tile->column;
        tiler->open.size.at[along] = ls_min(of->held.at[along], tile->whole.at[along]);
        memset(tiler->sums, 0,
               (size_t)((of->outputs + 1) * ls_volume_of(tiler->open.size)) * sizeof(float));
    }
    add_scores(tiler, tile, scores);
    for (int k = along + 1; k < LS_SPACE_AXES; k++)
        if (tile->index.at[k] + 1 < tile->end.at[k]) return 0;
    int64_t next = tile->index.at[along] + 1, piece = of->piece.at[along];
    int64_t end = next == tile->end.at[along]
                      ? tile->whole.at[along]
                      : start_of(of, tile->whole, along, next) / piece * piece;
    return end > tiler->open.start.at[along] ? hand_on(tiler, tile, end, reader, context, err) : 0;
}
