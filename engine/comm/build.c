#include "comm/build.h"

#include <inttypes.h>
#include <link.h>
#include <string.h>

/* The linker's name for the start of the program or library that this code is in. */
extern const char own_image[] __asm__("__ehdr_start") __attribute__((visibility("hidden")));

/* The start of the linker's digest of all the code, as `readelf -n` prints it. */
static int64_t build_id(void) {
    const ElfW(Ehdr) *header = (const void *)own_image;
    const ElfW(Phdr) *segments = (const void *)(own_image + header->e_phoff);
    for (const ElfW(Phdr) *each = segments; each < segments + header->e_phnum; each++)
        for (uint64_t at = 0; each->p_type == PT_NOTE && at < each->p_filesz;) {
            /* Notes are in the first pages, which are mapped as they lie in the file. */
            const ElfW(Nhdr) *note = (const void *)(own_image + each->p_offset + at);
            const uint8_t *value = (const uint8_t *)(note + 1) + ls_round_up(note->n_namesz, 4);
            int64_t id = 0;
            for (int i = 0; note->n_type == NT_GNU_BUILD_ID && i < 7; i++)
                id = id << 8 | value[i];
            if (id) return id;
            at += sizeof *note + ls_round_up(note->n_namesz, 4) + ls_round_up(note->n_descsz, 4);
        }
    return 0;
}

int ls_check_builds(ls_comm *comm, ls_error *err) {
    int64_t mine = build_id(), first = mine;
    LS_TRY(ls_comm_broadcast(comm, &first, sizeof first, 0, err));
    int status = 0;
    if (mine != first)
        status = LS_REFUSE(err,
                           "this build of Lockstep (%014" PRIx64 ") is not rank 0's (%014" PRIx64
                           " on %s), and may compute otherwise; install one build on every host",
                           mine, first, ls_comm_host(comm, 0));
    return ls_comm_agree(comm, status, err);
}
