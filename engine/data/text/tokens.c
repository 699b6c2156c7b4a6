/* tokens.c: go through a dataset of sequences before step 1, each rank its share, to find the
 * longest, the greatest token, and the words that the tokens stand for. */
#include <inttypes.h>
#include <string.h>

#include "data/digest.h"
#include "data/loader/reader.h"
#include "data/room.h"
#include "data/serialize.h"
#include "data/text/vocabulary.h"

#define LONGEST_SEQUENCE ((int64_t)1 << 24)
enum { GUESSED_VOCABULARY = 1 << 17 }; /* of tokens that were only skimmed */

typedef struct {
    ls_dataset *dataset;
    ls_comm *comm;
    ls_reader *reader;
    int64_t longest, greatest, greatest_at;
} tally;

static int tally_block(tally *self, int64_t first, int64_t count, ls_error *err) {
    LS_TRY(ls_fetch_inputs(self->reader, first, count, err));
    for (int64_t sample = first; sample < first + count; sample++) {
        ls_sequence_facts facts;
        LS_TRY(ls_take_tokens(NULL, 0, &facts, self->reader, sample, err));
        self->longest = ls_max(self->longest, facts.length);
        if (facts.greatest > self->greatest) self->greatest_at = sample;
        self->greatest = ls_max(self->greatest, facts.greatest);
    }
    ls_comm_pulse(self->comm);
    return 0;
}

static int tally_own_share(tally *self, ls_error *err) {
    const ls_catalog *catalog = &self->dataset->catalog;
    ls_run_limits limits = {.inputs = catalog->block_rows};
    if (!ls_room_for(ls_reader_bytes(self->dataset, limits))) {
        ls_row_form row = ls_array_row_form(&catalog->parts->contents->inputs);
        self->longest = ls_row_elements(&row);
        self->greatest = self->dataset->facts.vocabulary.count ? 0 : GUESSED_VOCABULARY;
        return 0;
    }
    int status = ls_reader_open(&self->reader, self->dataset, limits, err);
    int64_t turn = 0;
    for (const ls_part *part = catalog->parts; part < catalog->parts + catalog->count;
         part = ls_next_part(part))
        for (int64_t row = 0; row < part->rows && !status; row += part->block_rows)
            if (ls_reader_of(catalog, part, turn++) == ls_comm_rank(self->comm))
                status = tally_block(self, part->first + row,
                                     ls_min(part->block_rows, part->rows - row), err);
    ls_reader_close(self->reader);
    return status;
}

static uint64_t digest_of(lockstep_strings words) {
    uint64_t digest = 0;
    for (int i = 0; i < words.count; i++) {
        digest = ls_digest(digest, words.items[i], (int64_t)strlen(words.items[i]));
        ls_spill_step();
    }
    return digest;
}

static int wrap_vocabulary(ls_serialized *stream, const ls_part *part, ls_pool *pool,
                           ls_error *err) {
    lockstep_strings words;
    LS_TRY(ls_read_vocabulary(&words, ls_part_file(part, part->location.path), pool, err));
    for (int i = 0; i < words.count; i++)
        LS_TRY(ls_serialize_text(stream, words.items[i], pool, err));
    return 0;
}

static int unwrap_vocabulary(ls_dataset *dataset, ls_serialized *stream, ls_error *err) {
    const char **words = NULL;
    int count = 0;
    for (; stream->taken < stream->size; count++) {
        LS_TRY(LS_GROW(words, count, &dataset->pool, err));
        words[count] = ls_deserialize_text(stream);
    }
    dataset->name_letters += stream->size;
    dataset->facts.vocabulary = (lockstep_strings){words, count};
    return 0;
}

static int share_vocabulary(ls_dataset *dataset, ls_error *err) {
    ls_comm *comm = dataset->job->comm;
    const ls_part *first = dataset->catalog.parts;
    int reader = ls_reader_of(&dataset->catalog, first, 0), status = 0;
    ls_pool passing = {.spills = true};
    ls_serialized mine = {0}, shared;
    if (reader == ls_comm_rank(comm)) status = wrap_vocabulary(&mine, first, &passing, err);
    status = ls_comm_agree(comm, status, err);
    if (!status) status = ls_serialized_share(&shared, &mine, reader, comm, &dataset->pool, err);
    ls_pool_free(&passing);
    return status ? status : ls_comm_agree(comm, unwrap_vocabulary(dataset, &shared, err), err);
}

static int check_vocabularies(const ls_dataset *dataset, lockstep_strings expected, ls_error *err) {
    const ls_catalog *catalog = &dataset->catalog;
    uint64_t wanted = digest_of(expected.count ? expected : dataset->facts.vocabulary);
    for (int64_t i = 0; i < catalog->count; i++) {
        const ls_part *part = ls_part_at(catalog, i);
        if (!part->contents->has_vocabulary ||
            ls_reader_of(catalog, part, i) != ls_comm_rank(dataset->job->comm))
            continue;
        ls_pool passing = {.spills = true};
        lockstep_strings words;
        int status =
            ls_read_vocabulary(&words, ls_part_file(part, part->location.path), &passing, err);
        if (!status && digest_of(words) != wanted)
            status = LS_REFUSE(
                err,
                "%s: its tokens stand for other words than those of %s; pack it again "
                "with vocabulary=FILE, naming the packed training file",
                part->location.path, expected.count ? "the model" : catalog->parts->location.path);
        ls_pool_free(&passing);
        LS_TRY(status);
    }
    return 0;
}

static int check_storage(const ls_dataset *dataset, ls_error *err) {
    const ls_catalog *catalog = &dataset->catalog;
    for (const ls_part *part = catalog->parts; part < catalog->parts + catalog->count;
         part = ls_next_part(part)) {
        ls_row_form row = {.element = {LS_ENCODED, 1}};
        if (part->contents) row = ls_array_row_form(&part->contents->inputs);
        if (row.element.kind == LS_ENCODED ||
            (row.rank > 1 && ls_row_elements(&row) != row.dims[0]))
            return LS_REFUSE(err,
                             "%s: holds %s, not a row of tokens for each sample; check the data "
                             "and the model's first layer",
                             part->location.path, ls_row_text(&row).text);
    }
    return 0;
}

static int settle_length(ls_dataset *dataset, int64_t longest, const ls_sample_form *wanted,
                         ls_error *err) {
    int64_t length = dataset->settings->max_length;
    if (!length) length = wanted ? ls_sample_elements(wanted->shape) : ls_max(longest, 1);
    dataset->facts.form =
        (ls_sample_form){{.n = 1, .h = 1, .w = length, .c = 1}, 1, .stored = LS_I32};
    dataset->stored_shape = dataset->facts.form.shape;
    dataset->photo_needs.encoded = longest * LS_SIZEOF(int64_t);
    if (longest > length && !dataset->settings->max_length)
        ls_say(&dataset->job->log, LOCKSTEP_NOTICE,
               "%s: sequences of up to %" PRId64 " tokens are cut to the model's %" PRId64
               "; max_length changes that",
               dataset->files.items[0], longest, length);
    if (length <= LONGEST_SEQUENCE && dataset->settings->augment.resized_crop == 0) return 0;
    return LS_REFUSE(err, length > LONGEST_SEQUENCE
                              ? "a sequence has over 2^24 tokens; set max_length"
                              : "resized_crop is for images; leave it out");
}

int ls_survey_tokens(ls_dataset *dataset, const ls_sample_form *wanted, lockstep_strings vocabulary,
                     ls_error *err) {
    ls_comm *comm = dataset->job->comm;
    tally self = {.dataset = dataset, .comm = comm};
    LS_TRY(ls_comm_agree(comm, check_storage(dataset, err), err));
    if (dataset->catalog.parts->contents->has_vocabulary) LS_TRY(share_vocabulary(dataset, err));
    LS_TRY(ls_comm_agree(comm, check_vocabularies(dataset, vocabulary, err), err));
    LS_TRY(ls_comm_agree(comm, tally_own_share(&self, err), err));

    int64_t most[] = {self.longest, self.greatest};
    LS_TRY(ls_comm_combine(comm, most, LS_COUNT(most), LS_GREATEST, err));
    dataset->facts.greatest_token = most[1];
    dataset->greatest_token_at = self.greatest == most[1] ? self.greatest_at : INT64_MAX;
    LS_TRY(ls_comm_combine(comm, &dataset->greatest_token_at, 1, LS_LEAST, err));
    dataset->catalog.digest ^= digest_of(dataset->facts.vocabulary);
    return ls_comm_agree(comm, settle_length(dataset, most[0], wanted, err), err);
}

int ls_dataset_check_tokens(const ls_dataset *dataset, int64_t size, ls_error *err) {
    int64_t token = dataset->facts.greatest_token, sample = dataset->greatest_token_at;
    if (token < size || ls_room_wanted()) return 0;
    ls_phrase remedy = dataset->facts.vocabulary.count
                           ? ls_phrase_of("pack the text again with vocabulary=%" PRId64, size)
                           : ls_phrase_of("correct it");
    ls_error_set(err, LOCKSTEP_BAD_INPUT,
                 "token %" PRId64 " is outside the vocabulary of %" PRId64 "; %s, or raise "
                 "the embedding's vocabulary to %" PRId64,
                 token, size, remedy.text, token + 1);
    ls_place_input(err, ls_part_with_row(&dataset->catalog, sample), sample);
    return LOCKSTEP_BAD_INPUT;
}
