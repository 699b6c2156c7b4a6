/* fuzz.h: what the fuzz targets share. Each may refuse its input, but only with a message. */
#ifndef LS_TESTS_FUZZ_H
#define LS_TESTS_FUZZ_H

#include <stddef.h>
#include <stdint.h>

#include "data/pack/hints.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Writes the bytes to a file of this name in the working directory, and returns the name. */
const char *fuzz_file(const char *name, const uint8_t *data, size_t size);
/* Aborts unless the status is success or a refusal with a message. */
void fuzz_check(int status, const ls_error *err);
/* Reads every byte of every record of a file, as pack's inputs, its labels and one sample. */
void fuzz_source(const char *path);
/* Reads it as inputs and labels, for a model of which this much is known. */
void fuzz_request(const char *path, const ls_data_settings *settings, ls_model_hints model);
/* Takes a graph as JSON through every pass. */
int fuzz_compile(const char *text, size_t size, ls_pool *pool, ls_error *err);
lockstep_job *fuzz_job(void);

#endif
