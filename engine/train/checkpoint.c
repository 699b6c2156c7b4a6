#include "train/checkpoint.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include "optim/peaks.h"

#define STATE "lockstep.state"
#define PEAKS "lockstep.peaks"
#define QUANTA "lockstep.quanta" /* what format 1 has in their place */
#define CHECKSUM "lockstep.crc32"

static const char *columns_of(const ls_problem *problem) {
    return ls_dataset_describe(problem->training.dataset)->columns;
}

static int64_t peak_bytes(const ls_runner *runner) {
    return ls_peak_count(runner->problem->network) * LS_SIZEOF(ls_peak);
}

static int make_model_header(ls_headers *headers, const ls_problem *problem,
                             const ls_classes *classes, const ls_data_record *record, ls_pool *pool,
                             ls_error *err) {
    json_t *metadata;
    LS_TRY(ls_metadata_write(&metadata, problem->settings, problem->network, classes,
                             columns_of(problem), record, pool, err));
    ls_header header = ls_header_begin(metadata);
    ls_weights_declare(&header, problem->network);
    return ls_header_finish(&headers->model.bytes, &headers->model.size, &header, pool, err);
}

int ls_headers_make(ls_headers *headers, const ls_runner *runner, const ls_settings *asked,
                    const ls_classes *classes, const ls_data_record *record, ls_pool *pool,
                    ls_error *err) {
    const ls_problem *problem = runner->problem;
    const char *asked_text, *resolved_text;
    json_t *metadata;
    LS_TRY(make_model_header(headers, problem, classes, record, pool, err));
    LS_TRY(ls_settings_write(&asked_text, asked, pool, err));
    LS_TRY(ls_settings_write(&resolved_text, problem->settings, pool, err));
    LS_TRY(ls_metadata_write(&metadata, problem->settings, problem->network, classes,
                             columns_of(problem), record, pool, err));
    bool failed = json_object_set_new(metadata, LS_ASKED_KEY, json_string(asked_text)) ||
                  json_object_set_new(metadata, LS_RESOLVED_KEY, json_string(resolved_text));
    ls_header header = ls_header_begin(metadata);
    header.failed = failed;
    ls_header_add(&header, STATE, "I64", (int64_t[]){sizeof(ls_run_state) / 8}, 1);
    ls_header_add(&header, PEAKS, "I16", (int64_t[]){ls_peak_count(problem->network)}, 1);
    ls_weights_declare(&header, problem->network);
    ls_state_declare(&header, runner);
    ls_header_add(&header, CHECKSUM, "I32", (int64_t[]){1}, 1);
    return ls_header_finish(&headers->checkpoint.bytes, &headers->checkpoint.size, &header, pool,
                            err);
}

/* ---- Writing ---- */

static void open_sink(ls_sink *sink, const ls_runner *runner, const char *folder,
                      const char *name) {
    *sink = (ls_sink){0};
    if (ls_comm_rank(runner->comm) == 0)
        (void)ls_draft_open(&sink->draft, ls_path_in(folder, name).text, &sink->failure);
}

typedef struct {
    ls_sink *sink;
    const char *older; /* if given, the file that had the name is kept under it */
} publication;

static int publish(void *context, ls_error *err) {
    ls_sink *sink = ((publication *)context)->sink;
    const char *older = ((publication *)context)->older;
    if (sink->failure.status) {
        *err = sink->failure;
        return err->status;
    }
    if (!sink->draft.open) return 0;
    if (fsync(sink->draft.fd) || (older && rename(sink->draft.path, older) && errno != ENOENT))
        return LS_FAIL(err, "cannot write %s: %s", sink->draft.path, strerror(errno));
    return ls_draft_publish(&sink->draft, err);
}

static int close_sink(ls_sink *sink, int status, const char *older, ls_comm *comm, ls_error *err) {
    publication what = {sink, older};
    if (!status)
        status = ls_comm_agree(comm, ls_comm_call_blocking(comm, publish, &what, err), err);
    ls_draft_close(&sink->draft);
    return status;
}

int ls_model_save(uint64_t *digest, ls_runner *runner, const ls_headers *headers,
                  const char *folder, const char *name, ls_error *err) {
    ls_sink sink;
    open_sink(&sink, runner, folder, name);
    ls_sink_write(&sink, headers->model.bytes, headers->model.size);
    return close_sink(&sink, ls_weights_write(digest, &sink, runner, err), NULL, runner->comm, err);
}

int ls_checkpoint_save(ls_runner *runner, const ls_headers *headers, const ls_run_state *state,
                       const char *folder, ls_error *err) {
    ls_sink sink;
    uint64_t digest;
    open_sink(&sink, runner, folder, LS_CHECKPOINT_NAME);
    ls_sink_write(&sink, headers->checkpoint.bytes, headers->checkpoint.size);
    ls_sink_write(&sink, state, sizeof *state);
    ls_sink_write(&sink, runner->transfers[LS_FOR_PEAKS], peak_bytes(runner));
    int status = ls_weights_write(&digest, &sink, runner, err);
    if (!status) status = ls_state_write(&sink, runner, err);
    uint32_t checksum = sink.checksum;
    ls_sink_write(&sink, &checksum, sizeof checksum);
    return close_sink(&sink, status, ls_path_in(folder, LS_PREVIOUS_CHECKPOINT_NAME).text,
                      runner->comm, err);
}

/* ---- Reading ---- */

bool ls_is_checkpoint(const ls_tensor_file *file) {
    return ls_tensor_file_find(file, STATE);
}

static int read_small(void *bytes, int64_t most, const ls_tensor_file *file, const char *name,
                      ls_error *err) {
    const ls_stored_tensor *tensor = ls_tensor_file_find(file, name);
    if (!tensor || tensor->bytes.end - tensor->bytes.first > most)
        return LS_REFUSE(err, "%s is not a checkpoint of this Lockstep: %s is missing or too long",
                         file->path, name);
    memset(bytes, 0, (size_t)most);
    return ls_tensor_file_read(bytes, file, tensor->bytes, err);
}

int ls_checkpoint_state(ls_run_state *state, const ls_tensor_file *file, ls_error *err) {
    return read_small(state, sizeof *state, file, STATE, err);
}

int ls_checkpoint_verify(const ls_tensor_file *file, ls_comm *comm, ls_error *err) {
    uint32_t stored, found = 0;
    LS_TRY(read_small(&stored, sizeof stored, file, CHECKSUM, err));
    unsigned char piece[64 * LS_KIB];
    for (int64_t first = 0, end = file->size - LS_SIZEOF(stored); first < end;
         first += sizeof piece) {
        ls_span span = {first, ls_min(end, first + LS_SIZEOF(piece))};
        LS_TRY(ls_tensor_file_read(piece, file, span, err));
        found = (uint32_t)crc32_z(found, piece, (size_t)(span.end - first));
        if (comm) ls_comm_pulse(comm);
    }
    return found == stored ? 0 : LS_REFUSE(err, "%s is damaged: its checksum is wrong", file->path);
}

static int open_verified(ls_tensor_file *file, const char *path, ls_comm *comm, ls_error *err) {
    int status = ls_tensor_file_open(file, path, err);
    if (!status) status = ls_checkpoint_verify(file, comm, err);
    if (status) ls_tensor_file_close(file);
    return status;
}

int ls_checkpoint_find(ls_tensor_file *file, const char *folder, lockstep_job *job, ls_error *err) {
    ls_path newest = ls_path_in(folder, LS_CHECKPOINT_NAME);
    ls_path older = ls_path_in(folder, LS_PREVIOUS_CHECKPOINT_NAME);
    bool has_newest = !access(newest.text, F_OK), has_older = !access(older.text, F_OK);
    if (!has_newest && !has_older) return 0;
    if (has_newest && !open_verified(file, newest.text, job->comm, err)) return 0;

    ls_error second;
    if (!has_older || open_verified(file, older.text, job->comm, has_newest ? &second : err)) {
        ls_append(err->message, sizeof err->message,
                  ". There is no sound checkpoint before it; set another output, or use --restart, "
                  "which also deletes any model there");
        return err->status;
    }
    if (!has_newest) return 0;
    ls_say(&job->log, LOCKSTEP_WARNING, "%s. Resuming from the checkpoint before it", err->message);
    /* Left in place, it would become the previous one at the next save. */
    if (!rename(newest.text, ls_path_in(folder, LS_CHECKPOINT_NAME ".damaged").text)) return 0;
    return LS_FAIL(err, "cannot rename %s: %s", newest.text, strerror(errno));
}

static int read_peaks(ls_runner *runner, const ls_tensor_file *file, ls_error *err) {
    const ls_network *network = runner->problem->network;
    ls_peak *peaks = runner->transfers[LS_FOR_PEAKS];
    if (!ls_tensor_file_find(file, QUANTA))
        return read_small(peaks, peak_bytes(runner), file, PEAKS, err);
    float *quanta = runner->transfers[LS_FOR_STAGING];
    LS_TRY(read_small(quanta, network->parameter_count * LS_SIZEOF(float), file, QUANTA, err));
    ls_peaks_from_quanta(peaks, network, quanta);
    return 0;
}

int ls_checkpoint_load(ls_runner *runner, const ls_tensor_file *file, ls_error *err) {
    ls_comm *comm = runner->comm;
    LS_TRY(ls_comm_agree(comm, ls_comm_rank(comm) ? 0 : read_peaks(runner, file, err), err));
    LS_TRY(ls_comm_broadcast(comm, runner->transfers[LS_FOR_PEAKS], peak_bytes(runner), 0, err));
    LS_TRY(ls_weights_load(runner, file, 0, err));
    return ls_state_load(runner, file, err);
}
