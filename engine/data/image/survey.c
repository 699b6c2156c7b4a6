/* survey.c: look at a dataset's photos before step 1, each rank at its share.
 *
 * The headers of some give the form of a sample, and those of all the memory that decoding takes.
 * With bad_files=skip every photo is decoded, since the length of an epoch has to be known.
 */
#include <inttypes.h>
#include <string.h>

#include "base/sort.h"
#include "data/form.h"
#include "data/image/folders.h"
#include "data/loader/reader.h"
#include "data/room.h"
#include "data/serialize.h"
#include "kernels/random.h"

enum { MOST_FOR_THE_FORM = 8192, USUAL_SIZE = 224, LARGEST_KEPT_SIZE = 512, MOST_NAMED = 20 };

/* Each is the greatest over the photos: up to DEEP over those that settle the form. */
enum {
    HEIGHT,
    MINUS_HEIGHT,
    WIDTH,
    MINUS_WIDTH,
    COLOUR,
    DEEP,
    ENCODED,
    LIBRARY,
    WORK,
    PIXELS,
    SIDE,
    ANY_DEEP,
    FINDING_COUNT
};
_Static_assert(FINDING_COUNT - ENCODED == LS_PHOTO_EXTREMES, "packed files hold these, in order");

typedef struct {
    ls_dataset *dataset;
    ls_comm *comm;
    ls_pool pool;
    ls_reader *reader;
    ls_photo_decoder decoder;
    bool skipping;
    int64_t findings[FINDING_COUNT];
    ls_serialized complaints; /* this rank's: a sample and a message each */
    ls_word *broken;          /* everyone's: `first` is the sample */
    int64_t broken_count;
} survey;

static void note(survey *self, const ls_photo_facts *facts, int64_t size, bool for_form) {
    bool swapped = facts->orientation >= 5;
    int64_t height = swapped ? facts->width : facts->height;
    int64_t width = swapped ? facts->height : facts->width;
    int64_t found[FINDING_COUNT] = {
        height, -height,        width,       -width,         !facts->grey,          facts->deep,
        size,   facts->library, facts->work, height * width, ls_max(height, width), facts->deep};
    for (int i = for_form ? 0 : ENCODED; i < FINDING_COUNT; i++)
        self->findings[i] = ls_max(self->findings[i], found[i]);
}

/* The buffers keep the size that earlier photos gave them. */
static bool has_room_to_decode(const survey *self, const ls_photo_facts *facts, int64_t size) {
    return ls_room_for(ls_max(self->findings[ENCODED], size) + facts->library +
                       ls_max(self->decoder.pixels.capacity, facts->work));
}

static int look_at(survey *self, const ls_part *part, int64_t sample, bool for_form,
                   ls_error *err) {
    ls_photo photo;
    ls_photo_facts facts;
    LS_TRY(ls_fetch_header(self->reader, sample, err));
    photo.bytes = ls_stored_input(&photo.size, self->reader, sample);
    int status = ls_photo_describe(&facts, photo, err);
    if (!status && self->skipping && has_room_to_decode(self, &facts, photo.size)) {
        LS_TRY(ls_fetch_rest(self->reader, err));
        photo.bytes = ls_stored_input(&photo.size, self->reader, sample);
        status = ls_photo_check(&self->decoder, photo, err);
    }
    if (status)
        ls_place_input(err, part, sample);
    else
        note(self, &facts, photo.size, for_form);
    return status;
}

/* The first of a run of files with one ending may be the only one of its format. */
static bool starts_other_format(const ls_catalog *catalog, const ls_part *part) {
    if (part->contents || part == catalog->parts) return false;
    const char *path = part->location.path, *ending = strrchr(path, '.');
    if (ls_ends_with(path, ".jpg") || ls_ends_with(path, ".jpeg") || ls_ends_with(path, ".png"))
        return false;
    return ending && !strchr(ending, '/') && !ls_ends_with(part[-1].location.path, ending);
}

/* Looking at a header in HDF5 reads the whole photo, which what pack noted makes needless. */
static bool take_extremes(survey *self, const ls_part *part) {
    if (!part->contents || !*part->contents->photo_extremes) return false;
    for (int i = ENCODED; i < FINDING_COUNT; i++)
        self->findings[i] = ls_max(self->findings[i], part->contents->photo_extremes[i - ENCODED]);
    return true;
}

static int look_at_own_share(survey *self, ls_error *err) {
    const ls_catalog *catalog = &self->dataset->catalog;
    int64_t count = self->skipping ? catalog->rows : ls_min(catalog->rows, MOST_FOR_THE_FORM);
    LS_TRY(ls_reader_open(&self->reader, self->dataset, (ls_run_limits){.inputs = 1}, err));
    for (int64_t sample = 0, drawn = 0; sample < catalog->rows; sample++) {
        const ls_part *part = ls_part_with_row(catalog, sample);
        bool due = sample == ls_share(catalog->rows, drawn, count).first;
        drawn += due;
        if (take_extremes(self, part) && !due) continue;
        if (ls_reader_of(catalog, part, sample) != ls_comm_rank(self->comm)) continue;
        int status = look_at(self, part, sample, due || starts_other_format(catalog, part), err);
        ls_comm_pulse(self->comm);
        if (status != LOCKSTEP_BAD_INPUT || !self->skipping) {
            LS_TRY(status);
            continue;
        }
        char *remedy = strrchr(err->message, ';');
        if (remedy) *remedy = '\0';
        LS_TRY(ls_serialize(&self->complaints, &sample, sizeof sample, &self->pool, err));
        LS_TRY(ls_serialize_text(&self->complaints, err->message, &self->pool, err));
    }
    return 0;
}

static int add_complaints(survey *self, ls_serialized *complaints, ls_error *err) {
    while (complaints->taken < complaints->size) {
        ls_word broken = {.first = *(const int64_t *)ls_deserialize(complaints, sizeof(int64_t))};
        broken.text = ls_deserialize_text(complaints);
        LS_TRY(LS_GROW(self->broken, self->broken_count, &self->pool, err));
        self->broken[self->broken_count++] = broken;
    }
    return 0;
}

static int by_sample(const void *left, const void *right) {
    const ls_word *a = left, *b = right;
    return (a->first > b->first) - (a->first < b->first);
}

/* Numbers from a table may be targets instead. */
static bool has_classes(const ls_dataset *dataset) {
    const ls_catalog *catalog = &dataset->catalog;
    return catalog->has_class_names &&
           (dataset->targets == LS_CLASS_TARGETS || !catalog->parts->values);
}

static int check_classes_kept(survey *self, const ls_catalog *before, ls_error *err) {
    const ls_part *lost;
    LS_TRY(ls_find_lost_class(&lost, before, &self->dataset->catalog, &self->pool, err));
    if (!lost || !has_classes(self->dataset)) return 0;
    const ls_word *broken = self->broken;
    while (broken->first != lost->first)
        broken = ls_next_word(broken);
    return LS_REFUSE(err,
                     "%s; that leaves the class '%s' no photo, so mend its photos or remove it",
                     broken->text, lost->labels);
}

/* Cuts the parts round the broken photos, so that samples are numbered without gaps. */
static int take_out_broken(survey *self, ls_error *err) {
    ls_catalog *catalog = &self->dataset->catalog, old = *catalog;
    LS_TRY(ls_sort(self->broken, self->broken_count, sizeof *self->broken, by_sample, err));
    LS_TRY(LS_NEW(catalog->parts, old.count + self->broken_count, &self->dataset->pool, err));
    catalog->count = catalog->rows = 0;
    int64_t skipped = 0;
    for (const ls_part *part = old.parts; part < old.parts + old.count; part = ls_next_part(part))
        for (int64_t first = part->first, end = first + part->rows; first < end;) {
            int64_t stop =
                skipped < self->broken_count ? ls_min(self->broken[skipped].first, end) : end;
            ls_part piece = *part;
            ls_spill_step();
            piece.first = piece.first_block = catalog->rows;
            piece.first_row = first - part->first;
            piece.rows = stop - first;
            piece.skipped += skipped;
            if (piece.rows) catalog->parts[catalog->count++] = piece;
            catalog->rows += piece.rows;
            if (stop < end) catalog->digest = ls_random(catalog->digest, stop);
            skipped += stop < end;
            first = stop + 1;
        }
    catalog->blocks = catalog->rows;
    if (catalog->rows) return check_classes_kept(self, &old, err);
    return LS_REFUSE(err, "%s; every other photo is broken too, so check that this is the data",
                     self->broken->text);
}

static int skip_broken(survey *self, ls_error *err) {
    for (int rank = 0; rank < ls_comm_ranks(self->comm); rank++) {
        ls_serialized theirs;
        LS_TRY(ls_serialized_share(&theirs, &self->complaints, rank, self->comm, &self->pool, err));
        LS_TRY(ls_comm_agree(self->comm, add_complaints(self, &theirs, err), err));
    }
    if (!self->broken_count) return 0;
    LS_TRY(ls_comm_agree(self->comm, take_out_broken(self, err), err));
    const ls_log *log = &self->dataset->job->log;
    for (int64_t i = 0; i < ls_min(self->broken_count, MOST_NAMED); i++)
        ls_say(log, LOCKSTEP_WARNING, "skipping %s", self->broken[i].text);
    if (self->broken_count > MOST_NAMED)
        ls_say(log, LOCKSTEP_WARNING, "skipping %" PRId64 " broken photos in all",
               self->broken_count);
    return 0;
}

static int settle_shape(ls_shape *shape, const survey *self, const ls_sample_form *wanted,
                        ls_error *err) {
    const ls_dataset *dataset = self->dataset;
    const int64_t *found = self->findings;
    int64_t size = dataset->settings->image_size;
    int64_t channels = found[COLOUR] || dataset->wants_colour ? 3 : 1;
    if (wanted) {
        *shape = wanted->shape;
        if (!shape->c) shape->c = channels;
        bool fits = wanted->axes == 2 && (shape->c == 1 || shape->c == 3);
        if (fits && (!size || (size == shape->h && size == shape->w))) return 0;
        return LS_REFUSE(err,
                         "%s: photos cannot be given the shape %s; it must be [1 or 3, height, "
                         "width], and agree with image_size",
                         dataset->files.items[0], ls_form_shape_text(wanted).text);
    }
    *shape = (ls_shape){.n = 1, .h = found[HEIGHT], .w = found[WIDTH], .c = channels};
    bool alike = shape->h == -found[MINUS_HEIGHT] && shape->w == -found[MINUS_WIDTH];
    if (!size && alike && ls_max(shape->h, shape->w) <= LARGEST_KEPT_SIZE) return 0;
    shape->h = shape->w = size ? size : USUAL_SIZE;
    if (!size)
        ls_say(&dataset->job->log, LOCKSTEP_NOTICE,
               "the photos %s, so they are cut to %d pixels square; image_size sets another size",
               alike ? "are large" : "differ in size", USUAL_SIZE);
    return 0;
}

static int settle(survey *self, const ls_sample_form *wanted, ls_error *err) {
    ls_dataset *dataset = self->dataset;
    const ls_data_settings *settings = dataset->settings;
    const int64_t *found = self->findings;
    ls_shape shape;
    LS_TRY(settle_shape(&shape, self, wanted, err));
    dataset->facts.form =
        (ls_sample_form){.shape = shape, .axes = 2, .stored = found[DEEP] ? LS_U16 : LS_U8};
    dataset->framing = (ls_framing){shape, settings->resize,
                                    .spares_fitting = !settings->image_size && !settings->resize};
    dataset->facts.whole = dataset->framing.spares_fitting && found[HEIGHT] == shape.h &&
                           found[WIDTH] == shape.w && -found[MINUS_HEIGHT] == shape.h &&
                           -found[MINUS_WIDTH] == shape.w;
    int64_t pixels = ls_photo_pixel_bytes(found[PIXELS], found[SIDE], found[ANY_DEEP] > 0, shape);
    ls_shape crop = ls_delivered_form(dataset, dataset->trains).shape;
    pixels =
        ls_max(pixels, ls_photo_pixel_bytes(found[PIXELS], found[SIDE], found[ANY_DEEP] > 0, crop));
    dataset->photo_needs =
        (ls_photo_needs){found[ENCODED], pixels + found[WORK], found[LIBRARY], found[SIDE]};
    return 0;
}

static int run(survey *self, ls_error *err) {
    const char *lost = self->dataset->catalog.lost_class;
    if (lost && has_classes(self->dataset))
        return ls_comm_agree(self->comm,
                             LS_REFUSE(err,
                                       "%s: the class '%s' has none of its photos; restore them, "
                                       "or remove its rows from the table",
                                       self->dataset->files.items[0], lost),
                             err);
    LS_TRY(ls_comm_agree(self->comm, look_at_own_share(self, err), err));
    LS_TRY(ls_comm_combine(self->comm, self->findings, FINDING_COUNT, LS_GREATEST, err));
    return self->skipping ? skip_broken(self, err) : 0;
}

/* Only the findings outlast this. */
static int conduct(survey *self, ls_dataset *dataset, ls_error *err) {
    *self = (survey){.dataset = dataset,
                     .comm = dataset->job->comm,
                     .pool.spills = true,
                     .skipping = dataset->settings->bad_files == LS_BAD_FILES_SKIP,
                     .findings = {[MINUS_HEIGHT] = INT64_MIN, [MINUS_WIDTH] = INT64_MIN}};
    int status = run(self, err);
    ls_reader_close(self->reader);
    ls_buffer_free(&self->decoder.pixels);
    ls_pool_free(&self->pool);
    return status;
}

int ls_survey_photos_to_pack(const char **extremes, ls_dataset *dataset, ls_error *err) {
    survey self;
    char text[LS_NAME_BYTES] = "";
    LS_TRY(conduct(&self, dataset, err));
    for (int i = ENCODED; i < FINDING_COUNT; i++)
        ls_append(text, sizeof text, "%s%" PRId64, *text ? " " : "", self.findings[i]);
    return LS_PRINT(*extremes, &dataset->pool, err, "%s", text);
}

int ls_survey_photos(ls_dataset *dataset, const ls_sample_form *wanted, ls_error *err) {
    survey self;
    LS_TRY(conduct(&self, dataset, err));
    return ls_comm_agree(self.comm, settle(&self, wanted, err), err);
}
