/* report.c: a run's metrics.jsonl and, after a NUL, its summary.json, as the report reads them. */
#include <string.h>

#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    size_t length = strnlen((const char *)data, size), rest = length + (length < size);
    ls_error err = {0};
    fuzz_file("metrics.jsonl", data, length);
    fuzz_file("summary.json", data + rest, size - rest);
    fuzz_check(lockstep_report(fuzz_job(), ".", NULL, &err), &err);
    return 0;
}
