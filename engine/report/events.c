/* events.c: a record is a length, its checksum, an Event of that length, and its checksum.
 *
 * The newest file holds the whole run. Each start copies it, up to the checkpoint, to a later name,
 * so that a TensorBoard that is watching reads it afresh. The old file is emptied but stays until
 * the next start, as TensorBoard's Python reader never gets past a file that vanishes under it.
 */
#include "report/events.h"

#include <dirent.h>
#include <errno.h>
#include <event.pb-c.h>
#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/text.h"

#define PREFIX "events.out.tfevents."
#define SUFFIX ".lockstep"

enum { HEAD_BYTES = 12, TAIL_BYTES = 4, LARGEST_EVENT = 512 };
enum { SESSION_START = 1 }; /* tells a reader to forget what it has from this step on */

static int cannot_write(const ls_events *events, ls_error *err) {
    return LS_FAIL(err, "cannot write %s: %s", events->path.text, strerror(errno));
}

/* CRC-32C, rotated and offset as the format asks. */
static uint32_t checksum(const uint8_t *bytes, size_t size) {
    uint32_t crc = UINT32_MAX;
    for (size_t i = 0; i < size; i++) {
        crc ^= bytes[i];
        for (int bit = 0; bit < 8; bit++)
            crc = crc >> 1 ^ (crc & 1 ? 0x82f63b78U : 0);
    }
    crc = ~crc;
    return (crc >> 15 | crc << 17) + 0xa282ead8U;
}

static int append(ls_events *events, Board__Event *event, ls_error *err) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    event->wall_time = (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
    uint64_t length = board__event__get_packed_size(event);
    if (length > LARGEST_EVENT) return LS_FAIL(err, "a TensorBoard event is too long");

    uint8_t record[HEAD_BYTES + LARGEST_EVENT + TAIL_BYTES];
    memcpy(record, &length, sizeof length);
    board__event__pack(event, record + HEAD_BYTES);
    uint32_t head = checksum(record, sizeof length), tail = checksum(record + HEAD_BYTES, length);
    memcpy(record + sizeof length, &head, sizeof head);
    memcpy(record + HEAD_BYTES + length, &tail, sizeof tail);
    int64_t size = HEAD_BYTES + (int64_t)length + TAIL_BYTES;
    events->bytes += size;
    return ls_write_all(events->fd, events->path.text, record, size, err);
}

static ls_path path_for(const char *folder, int64_t stamp) {
    return ls_path_in(folder, ls_phrase_of(PREFIX "%010" PRId64 SUFFIX, stamp).text);
}

/* The time in the name of one of Lockstep's files, or else 0. */
static int64_t stamp_of(const char *name) {
    if (strncmp(name, PREFIX, strlen(PREFIX)) != 0) return 0;
    char *rest;
    int64_t stamp = strtoll(name + strlen(PREFIX), &rest, 10);
    return strcmp(rest, SUFFIX) == 0 && stamp > 0 && stamp < LS_TOO_LARGE ? stamp : 0;
}

static int64_t keep_newest(const char *folder) {
    int64_t newest = 0;
    DIR *listing = opendir(folder);
    for (struct dirent *entry; listing && (entry = readdir(listing));) {
        int64_t stamp = stamp_of(entry->d_name);
        if (stamp && newest) (void)unlink(path_for(folder, ls_min(stamp, newest)).text);
        newest = ls_max(newest, stamp);
    }
    if (listing) closedir(listing);
    return newest;
}

/* Copies the whole records within `limit`, since a reader cannot get past a torn one. Then cuts the
 * old file back to its first, which gives the format's version, unless another folder shares it. */
static int take_over(ls_events *events, const char *path, int old, int64_t limit, ls_error *err) {
    uint8_t record[HEAD_BYTES + LARGEST_EVENT + TAIL_BYTES];
    int64_t first_size = 0;
    for (int64_t got; (got = pread(old, record, sizeof record, events->bytes)) >= HEAD_BYTES;) {
        uint64_t length;
        memcpy(&length, record, sizeof length);
        if (!length || length > LARGEST_EVENT) break;
        int64_t size = HEAD_BYTES + (int64_t)length + TAIL_BYTES;
        if (size > got) break;
        if (!first_size) first_size = size;
        if (events->bytes + size > limit) break;
        LS_TRY(ls_write_all(events->fd, events->path.text, record, size, err));
        events->bytes += size;
    }
    LS_TRY(ls_events_sync(events, err));
    return (ls_is_linked(path) ? unlink(path) : ftruncate(old, first_size))
               ? cannot_write(events, err)
               : 0;
}

static int write_preamble(ls_events *events, ls_error *err) {
    Board__Event version = BOARD__EVENT__INIT, start = BOARD__EVENT__INIT;
    Board__SessionLog log = BOARD__SESSION_LOG__INIT;
    version.file_version = (char[]){"brain.Event:2"};
    log.status = SESSION_START;
    start.session_log = &log;
    LS_TRY(append(events, &version, err));
    return append(events, &start, err);
}

int ls_events_open(ls_events *events, const char *folder, int64_t keep, ls_error *err) {
    int64_t earlier = keep_newest(folder);
    *events = (ls_events){.path = path_for(folder, ls_max(time(NULL), earlier + 1))};
    events->fd = open(events->path.text, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (events->fd < 0) return cannot_write(events, err);
    events->open = true;
    ls_path old_path = path_for(folder, earlier);
    int old = earlier ? open(old_path.text, O_RDWR | O_CLOEXEC) : -1;
    int status = old < 0 ? 0 : take_over(events, old_path.text, old, keep, err);
    if (old >= 0) close(old);
    LS_TRY(status);
    return events->bytes ? 0 : write_preamble(events, err);
}

int ls_events_add(ls_events *events, int64_t step, const ls_scalar scalars[LS_MOST_SCALARS],
                  ls_error *err) {
    if (!events->open) return 0;
    Board__Scalar values[LS_MOST_SCALARS], *pointers[LS_MOST_SCALARS];
    Board__Summary summary = BOARD__SUMMARY__INIT;
    summary.value = pointers;
    for (int i = 0; i < LS_MOST_SCALARS && scalars[i].tag; i++) {
        board__scalar__init(&values[i]);
        values[i].tag = (char *)scalars[i].tag; /* packing changes nothing */
        values[i].simple_value = (float)scalars[i].value;
        if (!isnan(scalars[i].value)) pointers[summary.n_value++] = &values[i];
    }
    Board__Event event = BOARD__EVENT__INIT;
    event.step = step;
    event.summary = &summary;
    return append(events, &event, err);
}

int ls_events_sync(ls_events *events, ls_error *err) {
    return events->open && fdatasync(events->fd) ? cannot_write(events, err) : 0;
}

void ls_events_close(ls_events *events) {
    if (events->open) close(events->fd);
    events->open = false;
}
