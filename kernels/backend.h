/* backend.h: what the engine asks of a device.
 *
 * A back end sees kernel descriptors and addresses, never layers, configs or epochs. Work is
 * queued on streams and ordered by events, all named by the caller. A back end whose arena is host
 * memory does its work at once, and leaves `queues` NULL.
 */
#ifndef LS_KERNELS_BACKEND_H
#define LS_KERNELS_BACKEND_H

#include "kernels/cost.h"
#include "kernels/engine.h"

typedef struct ls_device ls_device;
typedef struct ls_kernel ls_kernel;
typedef struct ls_recording ls_recording;

typedef enum { LS_COMPUTE_STREAM, LS_COPY_STREAM, LS_SUM_STREAM, LS_STREAMS } ls_stream;

enum { LS_EVENTS = 8 }; /* a device has this many, numbered from 0 */
enum {
    LS_ALIGNMENT = 256
}; /* of activations, reordered weights and workspaces; W and SUMS have 16 */

typedef struct {
    int threads;
    int local_rank, local_ranks; /* among the ranks on this host */
    ls_precision precision;
    const char
        *deviceless; /* the name of a GPU to prepare kernels for, with none present; or NULL */
    lockstep_strings banned_engines; /* which must outlive the device */
} ls_device_request;

typedef struct {
    char name[128];
    char model[128];            /* what the devices of one job must have in common, or empty */
    char identity[64];          /* the same for two ranks only if they share a GPU; else empty */
    char versions[128];         /* of its libraries: "oneDNN 2.6.3, AVX-512" */
    char warning[256];          /* for the user, or empty */
    int64_t total_bytes;        /* of its own memory */
    int64_t free_bytes;         /* of its own memory, before this process took any; 0 on the CPU */
    int64_t library_bytes;      /* of its own memory that libraries take, estimated */
    int64_t host_library_bytes; /* of host memory that libraries take, estimated */
    int64_t host_kernel_bytes;  /* and more for each distinct convolution kernel */
    int64_t host_thread_bytes;  /* and for each thread but the first */
    int64_t channel_multiple;   /* a first convolution is faster with its input padded to this */
    bool one_reordering;        /* a gradient reads the weights as reordered for the forward pass */
    bool has_tf32;
    /* What saves it time: a descriptor's two `gradient` options, and its queues' `hold`. */
    bool adds_to_dx, narrows_dw, merges_launches;
    bool separate_buffers; /* a memory checker is watching, and sees only between allocations */
    /* Ranks of one host whose views differ cannot reach each other's memory. 0 if any will do. */
    uint64_t view;
    double peak_operations[LS_PRECISIONS], peak_traffic; /* in a second; 0 if not known */
} ls_device_facts;

static inline ls_peaks ls_rated_peaks(const ls_device_facts *facts, ls_precision precision) {
    return (ls_peaks){facts->peak_operations[precision], facts->peak_traffic};
}

typedef struct {
    int64_t workspace;
    /* For the two reordering kernels, the size of REORDERED. With 0, the kernel is never run and
     * the convolution gets the weights themselves in that role. */
    int64_t reordered;
    ls_engine engine;
} ls_kernel_needs;

typedef enum { LS_SUM_INT32, LS_SUM_INT64, LS_MAX_UINT8 } ls_reduction;

/* Collectives over arena memory, in place. They are queued, in order, on LS_SUM_STREAM. */
typedef struct {
    void *context;
    int (*all_reduce)(void *context, void *data, int64_t count, ls_reduction how, ls_error *err);
    /* LS_SUM_INT32, with a result on `root` only. */
    int (*reduce)(void *context, void *data, int64_t count, int root, ls_error *err);
    int (*broadcast)(void *context, void *data, int64_t bytes, int root, ls_error *err);
    /* Makes progress and reports errors. `busy` is false once the host has no more to do. */
    int (*poll)(void *context, bool *busy, ls_error *err);
} ls_collectives;

#define LS_PAST_ANY_CACHE (512 * LS_MIB)

enum { LS_RENDEZVOUS_BYTES = 128 };
enum { LS_MOST_MERGED = 56 }; /* kernels in one launch */

typedef struct {
    int64_t used; /* by this process, libraries included */
    int64_t free;
} ls_device_memory;

/* What a device with memory and streams of its own adds. */
typedef struct {
    /* Blocks of its memory last until close, or until all are freed while no work is queued. */
    int (*allocate)(void **block, ls_device *device, int64_t bytes, ls_error *err);
    int (*free_all)(ls_device *device, ls_error *err);
    /* The one block of host memory that copies may use. It lasts until close. */
    int (*allocate_pinned)(void **block, ls_device *device, int64_t bytes, ls_error *err);
    int (*measure)(ls_device_memory *memory, ls_device *device, ls_error *err);

    /* Like `run`, for a small kernel that is left to share the launch of the next. That one is of
     * the same kind, and uses nothing that this one writes. */
    int (*hold)(ls_device *device, ls_kernel *kernel, void *const arguments[LS_ROLES],
                ls_error *err);

    int (*upload)(ls_device *device, ls_stream stream, void *to, const void *from, int64_t bytes,
                  ls_error *err);
    int (*download)(ls_device *device, ls_stream stream, void *to, const void *from, int64_t bytes,
                    ls_error *err);
    /* These two stay within its memory, on LS_COMPUTE_STREAM. */
    int (*copy)(ls_device *device, void *to, const void *from, int64_t bytes, ls_error *err);
    int (*clear)(ls_device *device, void *start, int64_t bytes, ls_error *err);
    int (*signal)(ls_device *device, ls_stream stream, int event, ls_error *err);
    /* Later work on `stream` waits for the event's latest signal, of which there must be one. */
    int (*wait)(ls_device *device, ls_stream stream, int event, ls_error *err);
    int (*query)(bool *reached, ls_device *device, int event, ls_error *err);

    /* Kernels run between these two are recorded instead. A recording lasts until close. */
    int (*begin_recording)(ls_device *device, ls_error *err);
    int (*end_recording)(ls_recording **recording, ls_device *device, ls_error *err);
    int (*replay)(ls_device *device, ls_recording *recording, ls_error *err);

    /* Rank 0 makes a rendezvous, and every rank connects with a copy. The connection is complete
     * when the collectives' poll is no longer busy. */
    int (*rendezvous)(char token[LS_RENDEZVOUS_BYTES], ls_device *device, ls_error *err);
    int (*connect)(ls_collectives *collectives, ls_device *device,
                   const char token[LS_RENDEZVOUS_BYTES], int rank, int ranks, ls_error *err);
} ls_queues;

typedef struct {
    const char *name;
    /* Sets `device` even if it fails, to something that `close` accepts. */
    int (*open)(ls_device **device, ls_device_facts *facts, const ls_device_request *request,
                ls_error *err);
    void (*close)(ls_device *device); /* accepts NULL */

    /* For the kernels that are prepared from now on, whose results it does not change. NULL where
     * kernels do not run on the host's threads. */
    void (*set_threads)(ls_device *device, int threads);
    /* Picks an algorithm from the descriptor and the limit alone, never by timing. Returns
     * LOCKSTEP_NO_FIT if each needs more workspace. What is costly may wait for the first run. */
    int (*prepare)(ls_kernel **kernel, ls_kernel_needs *needs, ls_device *device,
                   const ls_kernel_desc *desc, int64_t workspace_limit, ls_error *err);
    /* Queues the kernel on LS_COMPUTE_STREAM. Roles that are not given are NULL. */
    int (*run)(ls_device *device, ls_kernel *kernel, void *const arguments[LS_ROLES],
               ls_error *err);
    void (*release)(ls_kernel *kernel); /* accepts NULL */
    ls_cost (*cost)(const ls_kernel_desc *desc);
    /* Of its threads, in its precision, over memory that is left as it was. NULL where the facts
     * have them, or nothing does. */
    ls_peaks (*measure_peaks)(ls_device *device, void *memory, int64_t bytes);

    const ls_queues *queues;
} ls_backend;

/* The CUDA back end is a module, loaded at run time, that exports one ls_backend by this name. */
#define LS_CUDA_MODULE "liblockstep-cuda.so"
#define LS_CUDA_SYMBOL "lockstep_cuda_backend"

extern const ls_backend ls_reference_backend;
extern const ls_backend ls_cpu_backend;
/* For a request that imagines a GPU, where the module cannot be loaded. It only prepares: its
 * device and kernels are NULL, and so are `run` and `queues`. */
extern const ls_backend ls_deviceless_backend;

#endif
