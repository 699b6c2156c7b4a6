/* lockstep.h: Lockstep's commands, as functions.
 *
 * A function that takes a job is collective unless it says otherwise: all ranks call it, with the
 * same arguments, from the thread that opened the job. None prints or exits, the watchdog aside.
 * They work in the C locale, whichever the caller has set, and call it back in its own.
 * Outputs come first. A function that can fail returns a lockstep_status and, unless that is
 * LOCKSTEP_OK, fills its last argument. Zero every struct before setting its fields. Whatever is
 * opened or loaded is NULL after a failure, and each function that frees it accepts NULL.
 */
#ifndef LOCKSTEP_H
#define LOCKSTEP_H

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

#define LOCKSTEP_VERSION "0.1.0"

/* Also the program's exit status. */
typedef enum {
    LOCKSTEP_OK = 0,
    LOCKSTEP_FAILED = 1,    /* failed while running */
    LOCKSTEP_BAD_INPUT = 2, /* bad usage, config or data */
    LOCKSTEP_NO_FIT = 3,    /* cannot fit in memory */
    LOCKSTEP_STOPPED = 75,  /* stopped on request */
} lockstep_status;

typedef struct {
    int status;
    /* True if every rank got this same error. Otherwise the others may be waiting for this one,
     * and the caller should end the job with lockstep_job_abort. */
    bool shared;
    char message[2048]; /* cause, place and remedy */
} lockstep_error;

typedef struct {
    const char *const *items;
    int count;
} lockstep_strings;

/* What a command found, for people and for programs. Every rank gets it. */
typedef struct {
    char *text;
    char *json;
} lockstep_answer;

void lockstep_answer_free(lockstep_answer *answer);

/* The version of the library, of its back ends and of the libraries that it uses. */
int lockstep_version(lockstep_answer *answer, lockstep_error *err);

/* ---- Jobs ---- */

typedef enum { LOCKSTEP_INFO, LOCKSTEP_NOTICE, LOCKSTEP_WARNING } lockstep_level;

typedef struct {
    const char *task;    /* "train", "validate", "eval", "predict" or "pack" */
    int64_t done, total; /* steps for "train", otherwise samples; `total` is 0 if unknown */
    double seconds_left;
    double samples_per_second;
    /* For "train" only: */
    int64_t epoch, epochs;
    double loss, learning_rate;
    bool logged; /* this step has a line in metrics.jsonl */
} lockstep_progress;

typedef struct {
    /* MPI_Comm_c2f of a communicator to run on. With NULL, the job is the ranks that mpirun or
     * srun started, or this process alone, and Lockstep starts and ends MPI. */
    const int *communicator;
    /* The watchdog prints to stderr and ends the process when a rank is silent for `timeout`. */
    bool no_watchdog;
    /* Both are called on rank 0 only, and may be NULL. Returning false from the second has the
     * effect of lockstep_job_stop. */
    void (*on_message)(void *context, lockstep_level level, const char *line);
    bool (*on_progress)(void *context, const lockstep_progress *progress);
    void *context;
} lockstep_job_options;

typedef struct lockstep_job lockstep_job;

/* `options` may be NULL. A closed standard stream gets a stand-in on which every call fails. */
int lockstep_job_open(lockstep_job **job, const lockstep_job_options *options, lockstep_error *err);
void lockstep_job_close(lockstep_job *job);

/* These five are not collective. */
int lockstep_job_rank(const lockstep_job *job);
int lockstep_job_ranks(const lockstep_job *job);
/* As --overwrite, for the commands that follow: they may replace a model, or a file that they did
 * not write. An input is never replaced. */
void lockstep_job_set_overwrite(lockstep_job *job, bool overwrite);
/* Asks the running command to return LOCKSTEP_STOPPED on all ranks; training first finishes its
 * step and writes a checkpoint. Safe in a signal handler and from any thread. */
void lockstep_job_stop(lockstep_job *job);
/* Ends every rank with `status`. Returns only in a job of one process. */
void lockstep_job_abort(lockstep_job *job, int status);

/* Each rank's host, memory, device and versions, and a self-test of kernels and collectives. Fills
 * `answer` also when that fails. `overrides` may set backend, threads, timeout and the caps. */
int lockstep_doctor(lockstep_answer *answer, lockstep_job *job, lockstep_strings overrides,
                    lockstep_error *err);

/* ---- Training ---- */

typedef struct lockstep_config lockstep_config;

/* `name` is a YAML file, read by rank 0, or a shipped config, or NULL for the defaults. Each
 * override is KEY=VALUE. */
int lockstep_config_load(lockstep_config **config, lockstep_job *job, const char *name,
                         lockstep_strings overrides, lockstep_error *err);
void lockstep_config_free(lockstep_config *config);
/* The run's folder. The text lasts as long as the config. */
const char *lockstep_config_output(const lockstep_config *config);

typedef struct {
    const lockstep_config *config;
    int ranks;       /* to plan for; 0 means the job's */
    const char *gpu; /* to plan for, by name; NULL means this machine */
} lockstep_plan_request;

/* Fills `answer` also when it returns LOCKSTEP_NO_FIT. */
int lockstep_plan(lockstep_answer *answer, lockstep_job *job, const lockstep_plan_request *request,
                  lockstep_error *err);
/* The same, with the model's graph. */
int lockstep_plan_graph(lockstep_answer *answer, lockstep_job *job,
                        const lockstep_plan_request *request, lockstep_error *err);

typedef struct {
    const lockstep_config *config;
    bool restart; /* start over, whatever the output folder holds */
} lockstep_train_request;

int lockstep_train(lockstep_job *job, const lockstep_train_request *request, lockstep_error *err);

/* ---- Using a model ---- */

typedef struct {
    const char *model; /* a model.safetensors or a checkpoint, read by rank 0 */
    lockstep_strings files;
    lockstep_strings overrides;
} lockstep_model_request;

int lockstep_eval(lockstep_answer *answer, lockstep_job *job, const lockstep_model_request *request,
                  lockstep_error *err);

/* `out` ends in .csv, .h5 or .npy. A pipe or a device gets CSV. */
int lockstep_predict(lockstep_job *job, const lockstep_model_request *request, const char *out,
                     lockstep_error *err);

/* A model made ready for samples in memory. It must be closed before its job. */
typedef struct lockstep_predictor lockstep_predictor;

typedef struct {
    int64_t height, width, channels; /* of one sample */
    int64_t outputs;                 /* for each sample */
    const char *const *class_names;  /* `outputs` of them, or NULL if classes are indexes */
    int64_t depth;   /* 1, or a volume's planes, all of whose rows `height` counts */
    int64_t answers; /* 1, or for masks the pixels, among which `outputs` are divided in turn */
} lockstep_predictor_facts;

int lockstep_predictor_open(lockstep_predictor **predictor, lockstep_job *job, const char *model,
                            lockstep_strings overrides, lockstep_error *err);
const lockstep_predictor_facts *lockstep_predictor_describe(const lockstep_predictor *predictor);
/* Not collective. `inputs` is `count` samples in NHWC order, as they were before `mean` and `std`:
 * pixels lie in 0...1. `outputs` gets probabilities, or for mse the values. For a model of
 * text, a sample is a row of tokens, padded with 0. */
int lockstep_predictor_run(float *outputs, lockstep_predictor *predictor, const float *inputs,
                           int64_t count, lockstep_error *err);
void lockstep_predictor_close(lockstep_predictor *predictor);

/* ---- Files. These run in a job of one rank. ---- */

typedef struct {
    lockstep_strings sources;
    lockstep_strings overrides;
    const char *labels; /* a file of labels, or NULL */
    const char *out;
    int shards; /* 0 or 1 for one file */
    bool shuffle;
} lockstep_pack_request;

int lockstep_pack(lockstep_job *job, const lockstep_pack_request *request, lockstep_error *err);

typedef struct {
    lockstep_strings files; /* data, or one model or checkpoint */
    lockstep_strings overrides;
} lockstep_inspect_request;

int lockstep_inspect(lockstep_answer *answer, lockstep_job *job,
                     const lockstep_inspect_request *request, lockstep_error *err);

/* Writes a model or checkpoint as ONNX, if `out` ends in .onnx, or a checkpoint as a plain model,
 * if it ends in .safetensors. */
int lockstep_export(lockstep_job *job, const char *model, const char *out, lockstep_error *err);

/* Writes one HTML page about the run in `folder`. A NULL `out` means report.html there. */
int lockstep_report(lockstep_job *job, const char *folder, const char *out, lockstep_error *err);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif
#endif
