#include "data/pack/shuffler.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "data/buffer.h"
#include "data/loader/permutation.h"

enum { PILES = 64 };

/* Comes before a record's bytes in a pile. */
typedef struct {
    int64_t place, input_size, label_size;
} tag;

typedef struct {
    ls_span places;
    int64_t pile_places;
    FILE *piles[PILES];
    int64_t bytes[PILES];
} deal;

struct ls_shuffler {
    ls_shuffle_request request;
    int64_t added;
    deal first;
    ls_buffer records, offsets;
    ls_record_taker *take;
    void *context;
};

static int scratch_failed(const ls_shuffler *self, ls_error *err) {
    return LS_FAIL(err,
                   "%s: cannot use scratch files beside it: %s; a shuffle needs room there for a "
                   "second copy of the data",
                   self->request.beside, strerror(errno));
}

static deal deal_for(ls_span places) {
    return (deal){places, .pile_places = ls_ceil_div(places.end - places.first, PILES)};
}

static void end_deal(deal *piles) {
    for (int i = 0; i < PILES; i++)
        if (piles->piles[i]) fclose(piles->piles[i]);
}

static FILE *open_scratch(const char *beside) {
    char name[PATH_MAX + 16];
    snprintf(name, sizeof name, "%s.XXXXXX", beside);
    int fd = mkostemp(name, O_CLOEXEC);
    if (fd < 0) return NULL;
    FILE *file = unlink(name) ? NULL : fdopen(fd, "w+b");
    if (!file) close(fd);
    return file;
}

static bool put_bytes(FILE *pile, const void *bytes, int64_t size) {
    return !size || fwrite(bytes, (size_t)size, 1, pile) == 1;
}

static int put(ls_shuffler *self, deal *piles, int64_t place, const ls_record *record,
               ls_error *err) {
    int64_t index = (place - piles->places.first) / piles->pile_places;
    FILE **pile = &piles->piles[index];
    tag its = {place, record->input.size, record->label.size};
    if (!*pile) *pile = open_scratch(self->request.beside);
    piles->bytes[index] += LS_SIZEOF(its) + its.input_size + its.label_size;
    bool written = *pile && put_bytes(*pile, &its, sizeof its) &&
                   put_bytes(*pile, record->input.bytes, its.input_size) &&
                   put_bytes(*pile, record->label.bytes, its.label_size);
    return written ? 0 : scratch_failed(self, err);
}

static int get(ls_shuffler *self, FILE *pile, int64_t size, ls_error *err) {
    LS_TRY(ls_buffer_reserve(&self->records, size, err));
    bool read = fread(self->records.bytes, 1, (size_t)size, pile) == (size_t)size;
    return read ? 0 : scratch_failed(self, err);
}

static ls_record record_at(const char *bytes, tag its) {
    return (ls_record){{bytes, its.input_size}, {bytes + its.input_size, its.label_size}};
}

static int sort_pile(ls_shuffler *self, FILE *pile, int64_t bytes, ls_span places, ls_error *err) {
    int64_t count = places.end - places.first;
    LS_TRY(get(self, pile, bytes, err));
    LS_TRY(ls_buffer_reserve(&self->offsets, count * LS_SIZEOF(int64_t), err));
    int64_t *offsets = (int64_t *)self->offsets.bytes;
    tag its;
    for (int64_t at = 0; at < bytes; at += LS_SIZEOF(its) + its.input_size + its.label_size) {
        memcpy(&its, self->records.bytes + at, sizeof its);
        offsets[its.place - places.first] = at;
    }
    for (int64_t i = 0; i < count; i++) {
        memcpy(&its, self->records.bytes + offsets[i], sizeof its);
        ls_record record = record_at(self->records.bytes + offsets[i] + sizeof its, its);
        LS_TRY(self->take(&record, self->context, err));
    }
    return 0;
}

static int deal_pile(ls_shuffler *self, deal *smaller, FILE *pile, ls_error *err) {
    for (int64_t i = smaller->places.first; i < smaller->places.end; i++) {
        tag its;
        if (fread(&its, sizeof its, 1, pile) != 1) return scratch_failed(self, err);
        LS_TRY(get(self, pile, its.input_size + its.label_size, err));
        ls_record record = record_at(self->records.bytes, its);
        LS_TRY(put(self, smaller, its.place, &record, err));
    }
    return 0;
}

static int drain(ls_shuffler *self, deal *piles, ls_error *err) {
    for (int i = 0; i < PILES && piles->piles[i]; i++) {
        int64_t first = piles->places.first + i * piles->pile_places;
        ls_span places = {first, ls_min(first + piles->pile_places, piles->places.end)};
        FILE *pile = piles->piles[i];
        if (fseek(pile, 0, SEEK_SET)) return scratch_failed(self, err);
        if (piles->bytes[i] <= self->request.memory || places.end - first == 1) {
            LS_TRY(sort_pile(self, pile, piles->bytes[i], places, err));
        } else {
            deal smaller = deal_for(places);
            int status = deal_pile(self, &smaller, pile, err);
            if (!status) status = drain(self, &smaller, err);
            end_deal(&smaller);
            LS_TRY(status);
        }
        fclose(pile); /* gives its disk space to the output */
        piles->piles[i] = NULL;
    }
    return 0;
}

int ls_shuffler_open(ls_shuffler **shuffler, const ls_shuffle_request *request, ls_error *err) {
    ls_shuffler *self = *shuffler = calloc(1, sizeof *self);
    if (!self) return LS_ERROR(err, LOCKSTEP_NO_FIT, "no memory left to shuffle the data");
    self->request = *request;
    self->first = deal_for((ls_span){0, request->count});
    return 0;
}

void ls_shuffler_close(ls_shuffler *shuffler) {
    if (!shuffler) return;
    end_deal(&shuffler->first);
    ls_buffer_free(&shuffler->records);
    ls_buffer_free(&shuffler->offsets);
    free(shuffler);
}

int ls_shuffler_add(ls_shuffler *shuffler, const ls_record *record, ls_error *err) {
    uint64_t key = ls_key((uint64_t)shuffler->request.seed, LS_FOR_SAMPLE_ORDER, 0);
    int64_t place = ls_permute(key, shuffler->added++, shuffler->request.count);
    return put(shuffler, &shuffler->first, place, record, err);
}

int ls_shuffler_drain(ls_shuffler *shuffler, ls_record_taker *take, void *context, ls_error *err) {
    shuffler->take = take;
    shuffler->context = context;
    return drain(shuffler, &shuffler->first, err);
}
