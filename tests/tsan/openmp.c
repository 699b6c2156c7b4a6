/* openmp.c: tells ThreadSanitizer of the two orderings that a parallel region makes.
 *
 * libgomp is not instrumented, so every region would seem to race with the code around it. This
 * stands in front of its entry, for Lockstep and oneDNN alike. A region's parts stay unordered
 * among themselves, so a race between them is still reported.
 */
#include <dlfcn.h>
#include <sanitizer/tsan_interface.h>

typedef void body(void *data);
typedef void entry(body *run, void *data, unsigned threads, unsigned flags);

typedef struct {
    body *run;
    void *data;
    char forked, joined; /* only their addresses matter */
} region;

static entry *libgomp_parallel;

__attribute__((constructor)) static void find_libgomp(void) {
    libgomp_parallel = (entry *)dlsym(RTLD_NEXT, "GOMP_parallel");
}

static void run_part(void *context) {
    region *self = context;
    __tsan_acquire(&self->forked);
    self->run(self->data);
    __tsan_release(&self->joined);
}

__attribute__((visibility("default"))) entry GOMP_parallel;

void GOMP_parallel(body *run, void *data, unsigned threads, unsigned flags) {
    region self = {.run = run, .data = data};
    __tsan_release(&self.forked);
    libgomp_parallel(run_part, &self, threads, flags);
    __tsan_acquire(&self.joined);
}
