/* Each rank describes what it sees. Ranks that see the same, which is usually all of them, share
 * a view; one rank of each view sends it to everyone, and everyone merges the views. */
#include "data/catalog.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/sort.h"
#include "data/digest.h"
#include "data/files.h"
#include "data/image/folders.h"
#include "data/pack/formats.h"
#include "data/quote.h"
#include "data/serialize.h"
#include "data/split_check.h"

/* In a view, this comes before a file's path, group and labels, and an HDF5 file's contents. */
typedef struct {
    int64_t size;
    int32_t order, is_photo;
} file_header;

typedef struct {
    ls_part part;
    const file_header *header;
    int view; /* the lowest rank that has it */
} sighting;

typedef struct {
    lockstep_job *job;
    const ls_catalog_request *request;
    ls_catalog *catalog;
    ls_pool *pool, scratch;
    ls_file_list inputs, labels;
    ls_stamps *stamps; /* one for each of `inputs`, if any is HDF5 */
    ls_serialized view;
    uint64_t *view_digests; /* by rank */
    sighting *sightings;
    int64_t sighting_count;
    bool *seen_by; /* by rank, for the file being merged */
} builder;

static bool is_label_file(const builder *self, const ls_found_file *file) {
    for (int64_t i = 0; i < self->labels.count; i++) {
        const ls_location *labels = &ls_file_at(&self->labels, i)->location;
        if (!strcmp(labels->path, file->location.path) &&
            !strcmp(labels->inside, file->location.inside))
            return true;
    }
    return false;
}

static int list_own_files(builder *self, ls_error *err) {
    const ls_catalog_request *request = self->request;
    ls_file_list *inputs = &self->inputs;
    ls_comm *comm = self->job->comm;
    LS_TRY(LS_NEW(self->view_digests, ls_comm_ranks(comm), &self->scratch, err));
    LS_TRY(LS_NEW(self->seen_by, ls_comm_ranks(comm), &self->scratch, err));
    LS_TRY(ls_list_files(inputs, request->files, comm, &self->scratch, err));
    LS_TRY(ls_list_files(&self->labels, request->label_files, comm, &self->scratch, err));
    int64_t kept = 0, strays = 0;
    const char *stray = NULL;
    for (int64_t i = 0; i < inputs->count; i++) {
        const ls_found_file *file = ls_file_at(inputs, i);
        bool unwanted = file->stray
                            ? request->labels != LS_LABELS_IGNORED
                            : inputs->count > self->labels.count && is_label_file(self, file);
        if (unwanted && file->stray && !strays++) stray = file->location.path;
        if (!unwanted) inputs->files[kept++] = *file;
    }
    if (stray)
        ls_say(&self->job->log, LOCKSTEP_WARNING,
               "passing over %s outside the class folders, such as %s",
               ls_counted(strays, "photo").text, stray);
    inputs->count = kept;
    return 0;
}

static int require_somewhere(builder *self, const ls_file_list *list, lockstep_strings names,
                             ls_error *err) {
    ls_comm *comm = self->job->comm;
    LS_TRY(ls_combine_list(comm, list->exists, names.count, LS_GREATEST, err));
    int status = 0;
    for (int item = 0; item < names.count && !status; item++) {
        ls_spill_pass(sizeof *list->exists);
        if (!list->exists[item])
            status = LS_REFUSE(err,
                               "%s: no such file or folder%s; check the path, which starts at the "
                               "working directory",
                               names.items[item], ls_comm_ranks(comm) > 1 ? " on any host" : "");
    }
    return ls_comm_agree(comm, status, err);
}

static void append_word(char *command, size_t size, const char *before, const char *word) {
    if (!word || !*word) return;
    ls_append(command, size, "%s", before);
    ls_append_for_shell(command, size, word);
}

/* HDF5 is read where it lies, and so its labels must be HDF5 too. */
static int check_label_format(const ls_location *inputs, const ls_location *labels,
                              const ls_data_settings *settings, ls_error *err) {
    ls_format format;
    char command[sizeof err->message / 2] = "lockstep pack";
    LS_TRY(ls_find_format(&format, labels->path, err));
    if (format == LS_STORED_FORMAT) return 0;
    append_word(command, sizeof command, " ", inputs->path);
    append_word(command, sizeof command, ":", inputs->inside);
    append_word(command, sizeof command, " --labels ", labels->path);
    append_word(command, sizeof command, ":", labels->inside);
    append_word(command, sizeof command, " inputs=", settings->inputs);
    append_word(command, sizeof command, " labels=", settings->labels);
    return LS_REFUSE(err,
                     "%s: labels for HDF5 inputs must be HDF5 too; name the one file that this "
                     "makes of the two: %s --out packed.h5",
                     labels->path, command);
}

static int describe_file(builder *self, const ls_found_file *file, const ls_location *labels,
                         ls_error *err) {
    const ls_catalog_request *request = self->request;
    ls_serialized *view = &self->view;
    ls_pool *pool = &self->scratch;
    file_header header = {file->size, request->as_listed ? file->item : 0, !!file->class_name};
    const char *label_path = (labels ? labels : &file->location)->path;
    LS_TRY(ls_serialize(view, &header, sizeof header, pool, err));
    LS_TRY(ls_serialize_text(view, file->location.path, pool, err));
    LS_TRY(ls_serialize_text(view, file->location.inside, pool, err));
    LS_TRY(ls_serialize_text(view, header.is_photo ? file->class_name : label_path, pool, err));
    if (header.is_photo) return 0;
    if (labels) LS_TRY(check_label_format(&file->location, labels, request->settings, err));
    ls_contents contents;
    if (!self->stamps) LS_TRY(LS_NEW(self->stamps, self->inputs.count, self->pool, err));
    ls_search search = {request->settings, request->labels, request->guide,
                        &self->stamps[file - self->inputs.files], self->job->comm};
    search.stamps->pool = self->pool;
    LS_TRY(ls_find_contents(&contents, &file->location, labels, &search, err));
    return ls_serialize(view, &contents, sizeof contents, pool, err);
}

static int describe_own_files(builder *self, ls_error *err) {
    bool apart = self->request->label_files.count > 0;
    for (int64_t i = 0; apart && i < self->inputs.count; i++)
        if (ls_file_at(&self->inputs, i)->class_name)
            return LS_REFUSE(err, "%s: " LS_NOT_BY_POSITION, self->request->label_files.items[0]);
    if (apart && self->labels.count != self->inputs.count)
        return LS_REFUSE(err,
                         "%s: found %s for %s; give one for each, in the same order and on the "
                         "same host",
                         self->request->label_files.items[0],
                         ls_counted(self->labels.count, "label file").text,
                         ls_counted(self->inputs.count, "data file").text);
    for (int64_t i = 0; i < self->inputs.count; i++) {
        LS_TRY(describe_file(self, ls_file_at(&self->inputs, i),
                             apart ? &ls_file_at(&self->labels, i)->location : NULL, err));
        ls_comm_pulse(self->job->comm);
    }
    return 0;
}

static int add_sightings(builder *self, ls_serialized *view, int rank, ls_error *err) {
    bool own = self->view_digests[rank] == self->view_digests[ls_comm_rank(self->job->comm)];
    for (int64_t i = 0; view->taken < view->size; i++) {
        sighting seen = {.header = ls_deserialize(view, sizeof(file_header)), .view = rank};
        seen.part.location.path = ls_deserialize_text(view);
        seen.part.location.inside = ls_deserialize_text(view);
        seen.part.labels = ls_deserialize_text(view);
        if (!seen.header->is_photo) seen.part.contents = ls_deserialize(view, sizeof(ls_contents));
        if (own && seen.part.contents) seen.part.stamps = &self->stamps[i];
        if (own && !seen.part.contents) seen.part.stamp = ls_file_at(&self->inputs, i)->stamp;
        LS_TRY(LS_GROW(self->sightings, self->sighting_count, &self->scratch, err));
        self->sightings[self->sighting_count++] = seen;
    }
    return 0;
}

static int share_views(builder *self, ls_error *err) {
    ls_comm *comm = self->job->comm;
    uint64_t digest = ls_serialized_digest(&self->view);
    LS_TRY(ls_comm_gather_to_all(comm, self->view_digests, &digest, sizeof digest, err));
    for (int rank = 0; rank < ls_comm_ranks(comm); rank++) {
        int first = 0;
        while (self->view_digests[first] != self->view_digests[rank])
            first++;
        if (first < rank) continue;
        ls_serialized view;
        LS_TRY(ls_serialized_share(&view, &self->view, rank, comm, self->pool, err));
        LS_TRY(ls_comm_agree(comm, add_sightings(self, &view, rank, err), err));
    }
    return 0;
}

static int by_name(const void *left, const void *right) {
    const sighting *a = left, *b = right;
    ls_spill_step(); /* each view is in order already */
    int order = a->header->order - b->header->order;
    if (!order) order = strcmp(a->part.location.path, b->part.location.path);
    return order ? order : strcmp(a->part.location.inside, b->part.location.inside);
}

static uint64_t digest_of(const sighting *seen) {
    const ls_part *part = &seen->part;
    if (part->contents) return part->contents->digest;
    return ls_digest((uint64_t)seen->header->size, part->labels, (int64_t)strlen(part->labels));
}

/* Finds or adds the audience of the ranks in `seen_by`. */
static int take_audience(int *index, builder *self, ls_error *err) {
    ls_catalog *catalog = self->catalog;
    int ranks = ls_comm_ranks(self->job->comm);
    for (*index = 0; *index < catalog->audience_count; ++*index)
        if (!memcmp(catalog->audiences[*index].includes, self->seen_by, (size_t)ranks)) return 0;
    ls_audience audience = {0};
    LS_TRY(LS_NEW(audience.ranks, ranks, self->pool, err));
    LS_TRY(LS_NEW(audience.includes, ranks, self->pool, err));
    for (int rank = 0; rank < ranks; rank++)
        if ((audience.includes[rank] = self->seen_by[rank]))
            audience.ranks[audience.count++] = rank;
    LS_TRY(LS_GROW(catalog->audiences, catalog->audience_count, self->pool, err));
    catalog->audiences[catalog->audience_count++] = audience;
    return 0;
}

static int add_part(builder *self, const sighting *copies, int64_t count, ls_error *err) {
    ls_catalog *catalog = self->catalog;
    ls_comm *comm = self->job->comm;
    ls_part part = copies->part;
    memset(self->seen_by, 0, (size_t)ls_comm_ranks(comm));
    for (const sighting *copy = copies; copy < copies + count; copy++) {
        if (digest_of(copy) != digest_of(copies) || copy->header->size != copies->header->size)
            return LS_REFUSE(err,
                             "%s: differs between rank %d on %s and rank %d on %s; copy it again, "
                             "or give different files different names",
                             part.location.path, copies->view, ls_comm_host(comm, copies->view),
                             copy->view, ls_comm_host(comm, copy->view));
        if (copy->part.stamps) part.stamps = copy->part.stamps;
        if (copy->part.stamp) part.stamp = copy->part.stamp;
        for (int rank = 0; rank < ls_comm_ranks(comm); rank++)
            self->seen_by[rank] |= self->view_digests[rank] == self->view_digests[copy->view];
    }
    part.rows = part.contents ? ls_array_rows(&part.contents->inputs) : 1;
    if (!part.rows) return 0;
    part.block_rows = part.contents ? ls_array_block_rows(&part.contents->inputs) : 1;
    part.first = catalog->rows;
    part.first_block = catalog->blocks;
    LS_TRY(take_audience(&part.audience, self, err));
    catalog->parts[catalog->count++] = part;
    catalog->rows += part.rows;
    catalog->blocks += ls_ceil_div(part.rows, part.block_rows);
    catalog->block_rows = ls_max(catalog->block_rows, part.block_rows);
    catalog->digest = ls_random(catalog->digest ^ digest_of(copies), part.rows);
    return 0;
}

static int merge_views(builder *self, ls_error *err) {
    const sighting *all = self->sightings;
    int64_t count = self->sighting_count, distinct = 0;
    LS_TRY(ls_sort(self->sightings, count, sizeof *all, by_name, err));
    for (int64_t i = 0; i < count; i++)
        distinct += !i || by_name(&all[i - 1], &all[i]);
    LS_TRY(LS_NEW(self->catalog->parts, distinct, self->pool, err));
    for (int64_t first = 0, end = 0; first < count; first = end) {
        while (end < count && !by_name(&all[first], &all[end]))
            end++;
        LS_TRY(add_part(self, all + first, end - first, err));
    }
    if (self->catalog->rows) return 0;
    return LS_REFUSE(err,
                     "%s: holds no samples; give HDF5 files with at least one row, or folders of "
                     "photos in " LS_PHOTO_FORMATS,
                     self->request->files.count ? self->request->files.items[0] : "the data");
}

static int build(builder *self, ls_error *err) {
    ls_comm *comm = self->job->comm;
    LS_TRY(ls_comm_agree(comm, list_own_files(self, err), err));
    LS_TRY(require_somewhere(self, &self->inputs, self->request->files, err));
    LS_TRY(require_somewhere(self, &self->labels, self->request->label_files, err));
    LS_TRY(ls_comm_agree(comm, describe_own_files(self, err), err));
    LS_TRY(share_views(self, err));
    LS_TRY(ls_comm_agree(comm, merge_views(self, err), err));
    if (self->request->labels != LS_LABELS_IGNORED)
        LS_TRY(ls_comm_agree(
            comm, ls_check_class_folders(self->catalog, &self->inputs, &self->scratch, err), err));
    return ls_comm_agree(comm, ls_check_for_mixups(self->catalog, self->request, err), err);
}

int ls_catalog_build(ls_catalog *catalog, lockstep_job *job, const ls_catalog_request *request,
                     ls_pool *pool, ls_error *err) {
    builder self = {
        .job = job, .request = request, .catalog = catalog, .pool = pool, .scratch.spills = true};
    *catalog = (ls_catalog){.ranks = ls_comm_ranks(job->comm),
                            .has_class_names = request->labels != LS_LABELS_IGNORED};
    int status = build(&self, err);
    ls_pool_free(&self.scratch);
    return status;
}

static const ls_part *last_part_from(const ls_catalog *catalog, int64_t index, bool of_block) {
    const ls_part *part = catalog->parts;
    ls_spill_jump();
    if (catalog->count == (of_block ? catalog->blocks : catalog->rows))
        return part + ls_min(index, catalog->count - 1);
    for (int64_t count = catalog->count; count > 1; count -= count / 2) {
        ls_spill_pass(ls_min(count * LS_SIZEOF(*part), LS_SPILL_JUMP_BYTES));
        const ls_part *middle = part + count / 2;
        if ((of_block ? middle->first_block : middle->first) <= index) part = middle;
    }
    return part;
}

const ls_part *ls_part_with_row(const ls_catalog *catalog, int64_t row) {
    return last_part_from(catalog, row, false);
}

const ls_part *ls_part_with_block(const ls_catalog *catalog, int64_t block) {
    return last_part_from(catalog, block, true);
}

bool ls_part_is_encoded(const ls_part *part) {
    return !part->contents || part->contents->inputs.element.kind == LS_ENCODED;
}

bool ls_part_has_labels(const ls_part *part) {
    return part->contents ? *part->contents->labels.name : !part->unlabelled;
}

ls_row_form ls_part_label_form(const ls_catalog *catalog, const ls_part *part) {
    if (part->contents) return ls_array_row_form(&part->contents->labels);
    return part->values ? catalog->photo_values
                        : (ls_row_form){.element = {LS_STRING, LS_NAME_BYTES}};
}

void ls_sample_place(char *place, size_t size, const ls_part *part, int64_t sample) {
    const ls_location *where = &part->location;
    snprintf(place, size, "%s%s%s", where->path, *where->inside ? ":" : "", where->inside);
    if (part->contents) ls_append(place, size, ", row %" PRId64, ls_row_of(part, sample));
}

void ls_place_input(ls_error *err, const ls_part *part, int64_t sample) {
    char place[sizeof err->message / 2];
    ls_sample_place(place, sizeof place, part, sample);
    ls_error_place(err, "%s", place);
}

void ls_place_label(ls_error *err, const ls_part *part, int64_t sample) {
    ls_part labels = *part;
    if (part->contents && strcmp(part->labels, part->location.path) != 0)
        labels.location = (ls_location){part->labels, ""};
    ls_place_input(err, &labels, sample);
}
