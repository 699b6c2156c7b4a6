/* memory.cc: device memory that the host cannot touch, and copies to and from it. */
#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <map>
#include <set>
#include <string>
#include <sys/mman.h>

#include "tests/cuda/standin/standin.h"

namespace standin {
namespace {

constexpr int64_t GUARD_BYTES = LS_MIB, PAGE_BYTES = 4096;

struct Block {
    int64_t bytes;
    Space space;
};

std::map<char *, Block> blocks;
std::set<std::string> users;
struct sigaction earlier_handler;

const Block *block_holding(Range range) {
    const char *start = static_cast<const char *>(range.start);
    for (const auto &[first, block] : blocks)
        if (start >= first && range.bytes >= 0 && start + range.bytes <= first + block.bytes)
            return &block;
    return nullptr;
}

void on_bad_access(int signal, siginfo_t *info, void *) {
    if (block_holding({info->si_addr, 1})) fail("the host touched device memory");
    sigaction(signal, &earlier_handler, nullptr); /* which sees the access happen again */
}

int64_t total_bytes() {
    const char *mib = getenv("LOCKSTEP_STANDIN_MIB");
    return (mib ? atoll(mib) : model().usable_mib) * LS_MIB;
}

int64_t bytes_for(const std::string &user) {
    const char *wish = getenv("LOCKSTEP_STANDIN_TAKEN"),
               *entry = wish ? strstr(wish, user.c_str()) : nullptr;
    return (entry ? atoll(entry + user.size() + 1) : user == "context" ? 300 : 0) * LS_MIB;
}

int64_t free_bytes() {
    return std::max<int64_t>(total_bytes() - own_bytes() - others_bytes(), 0);
}

void protect(char *first, int64_t bytes, bool open) {
    if (mprotect(first, bytes, open ? PROT_READ | PROT_WRITE : PROT_NONE)) fail("mprotect failed");
}

/* New memory is NaN in every type, and has a guard on each side. */
void *take(int64_t bytes, Space space) {
    struct sigaction handler = {}, current;
    handler.sa_sigaction = on_bad_access;
    handler.sa_flags = SA_SIGINFO;
    if (sigaction(SIGSEGV, &handler, &current) == 0 && current.sa_sigaction != on_bad_access)
        earlier_handler = current;

    void *mapped =
        mmap(nullptr, bytes + 2 * GUARD_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED) fail("the host has too little memory to stand in for this much");
    char *first = static_cast<char *>(mapped) + GUARD_BYTES;
    madvise(first, bytes, MADV_HUGEPAGE); /* so that protecting it is quick */
    protect(first, bytes, true);
    memset(first, 0xff, ls_round_up(bytes, PAGE_BYTES));
    protect(first, bytes, space == Space::PINNED);
    blocks[first] = {bytes, space};
    hold(first, space == Space::DEVICE ? "device allocation" : "pinned allocation");
    return first;
}

cudaError_t give_back(void *pointer, const char *kind) {
    char *first = static_cast<char *>(pointer);
    let_go(first, kind);
    if (!all_streams_idle()) fail("memory was freed while work was queued");
    int64_t bytes = blocks[first].bytes;
    protect(first, bytes, true);
    if (std::any_of(first + bytes, first + ls_round_up(bytes, PAGE_BYTES),
                    [](char byte) { return byte != '\xff'; }))
        fail("something wrote past the end of a %s", kind);
    munmap(first - GUARD_BYTES, bytes + 2 * GUARD_BYTES);
    blocks.erase(first);
    return fault;
}

} // namespace

void check_range(Range range, Space space, int alignment, const char *what) {
    const Block *block = block_holding(range);
    if (!block || block->space != space)
        fail("%s does not lie within %s memory", what,
             space == Space::DEVICE ? "device" : "pinned");
    if (reinterpret_cast<uintptr_t>(range.start) % alignment)
        fail("%s is not aligned to %d bytes", what, alignment);
}

/* NaN in every type, yet not the bytes that new memory and the tests' guards hold. */
void scribble_on(Range workspace) {
    touch(workspace, Use::WRITE);
    std::fill_n(static_cast<uint16_t *>(const_cast<void *>(workspace.start)), workspace.bytes / 2,
                0x7fff);
}

bool take_for(const char *user) {
    if (!users.count(user) && bytes_for(user) > free_bytes()) return false;
    users.insert(user);
    return true;
}

void give_back_for(const char *user) {
    users.erase(user);
}

int64_t own_bytes() {
    int64_t bytes = has_context() ? bytes_for("context") : 0;
    for (const std::string &user : users)
        bytes += bytes_for(user);
    for (const auto &[first, block] : blocks)
        if (block.space == Space::DEVICE) bytes += block.bytes;
    return bytes;
}

int64_t others_bytes() {
    return users.count("kernels") ? bytes_for("neighbour") : 0;
}

void open_device_memory(bool open) {
    for (const auto &[first, block] : blocks)
        if (block.space == Space::DEVICE) protect(first, block.bytes, open);
}

} // namespace standin

using namespace standin;

cudaError_t cudaMemGetInfo(size_t *free, size_t *total) {
    RUNTIME_CALL(cudaErrorUnknown);
    *free = free_bytes();
    *total = total_bytes();
    return cudaSuccess;
}

cudaError_t cudaMalloc(void **devPtr, size_t size) {
    RUNTIME_CALL(cudaErrorMemoryAllocation);
    if (int64_t(size) > free_bytes()) return cudaErrorMemoryAllocation;
    *devPtr = take(int64_t(size), Space::DEVICE);
    return cudaSuccess;
}

cudaError_t cudaHostAlloc(void **pHost, size_t size, unsigned) {
    RUNTIME_CALL(cudaErrorMemoryAllocation);
    *pHost = take(int64_t(size), Space::PINNED);
    return cudaSuccess;
}

cudaError_t cudaFree(void *devPtr) {
    return give_back(devPtr, "device allocation");
}

cudaError_t cudaFreeHost(void *ptr) {
    return give_back(ptr, "pinned allocation");
}

/* The host's side is read or written when the copy runs, not when it is queued. */
cudaError_t cudaMemcpyAsync(void *dst, const void *src, size_t count, cudaMemcpyKind kind,
                            cudaStream_t stream) {
    RUNTIME_CALL(cudaErrorUnknown);
    Range to = {dst, int64_t(count)}, from = {src, int64_t(count)};
    bool up = kind == cudaMemcpyHostToDevice, down = kind == cudaMemcpyDeviceToHost;
    check_range(to, down ? Space::PINNED : Space::DEVICE, 1, "a copy's destination");
    check_range(from, up ? Space::PINNED : Space::DEVICE, 1, "a copy's source");
    enqueue(stream,
            up     ? "an upload"
            : down ? "a download"
                   : "a copy",
            [=] {
                touch(from, Use::READ);
                touch(to, Use::WRITE);
                memcpy(dst, src, count);
                return true;
            });
    return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void *devPtr, int value, size_t count, cudaStream_t stream) {
    RUNTIME_CALL(cudaErrorUnknown);
    check_range({devPtr, int64_t(count)}, Space::DEVICE, 1, "memory to clear");
    enqueue_kernel(stream, "a clearing", [=] {
        touch({devPtr, int64_t(count)}, Use::WRITE);
        memset(devPtr, value, count);
        return true;
    });
    return cudaSuccess;
}
