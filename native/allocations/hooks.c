/* Stand-ins for malloc and its relatives. Each passes the call on unchanged. */
#include "allocations.h"

#include <dlfcn.h>

static void *(*real_malloc)(size_t);
static void *(*real_calloc)(size_t, size_t);
static void *(*real_realloc)(void *, size_t);
static void *(*real_memalign)(size_t, size_t);
static void *(*real_aligned_alloc)(size_t, size_t);
static int (*real_posix_memalign)(void **, size_t, size_t);
static void (*real_free)(void *);
static size_t (*real_usable_size)(void *);
static void (*real_ffi_call)(void *, void *, void *, void **);

#define CALLER __builtin_return_address(0)

static inline void *noted(void *address, size_t size, void *caller) {
    if (size >= large_size || window_open)
        note_block(address, size, kind_of_caller(caller));
    return address;
}

static void *hook_malloc(size_t size) { return noted(real_malloc(size), size, CALLER); }

static void *hook_calloc(size_t count, size_t size) {
    return noted(real_calloc(count, size), count * size, CALLER);
}

static void *hook_memalign(size_t alignment, size_t size) {
    return noted(real_memalign(alignment, size), size, CALLER);
}

static void *hook_aligned_alloc(size_t alignment, size_t size) {
    return noted(real_aligned_alloc(alignment, size), size, CALLER);
}

static int hook_posix_memalign(void **address, size_t alignment, size_t size) {
    int error = real_posix_memalign(address, alignment, size);
    if (!error)
        noted(*address, size, CALLER);
    return error;
}

/* A block is forgotten before it is freed, because another thread may get its address at once. */
static void hook_free(void *address) {
    forget_block(address);
    real_free(address);
}

static void *hook_realloc(void *old, size_t size) {
    struct block known = forget_block(old);
    /* Of a small block that is older than the window, only the growth is new. */
    size_t older = old && window_open && size < large_size ? real_usable_size(old) : 0;
    if (known.address)
        older = older > known.size + 32 ? older - known.size : 0;
    void *address = real_realloc(old, size);
    if (!address && size && known.address)
        note_block(old, known.size, known.kind);
    return size > older ? noted(address, size - older, CALLER) : address;
}

static void hook_ffi_call(void *signature, void *function, void *result, void **arguments);

static const struct hook hooks[] = {
    {"malloc", hook_malloc, (void **)&real_malloc},
    {"calloc", hook_calloc, (void **)&real_calloc},
    {"realloc", hook_realloc, (void **)&real_realloc},
    {"memalign", hook_memalign, (void **)&real_memalign},
    {"aligned_alloc", hook_aligned_alloc, (void **)&real_aligned_alloc},
    {"posix_memalign", hook_posix_memalign, (void **)&real_posix_memalign},
    {"free", hook_free, (void **)&real_free},
    {"ffi_call", hook_ffi_call, (void **)&real_ffi_call},
    {"malloc_usable_size", NULL, (void **)&real_usable_size},
    {0},
};

/* ctypes calls `libc.malloc` by its address, past every library's table of imports. */
static void hook_ffi_call(void *signature, void *function, void *result, void **arguments) {
    for (const struct hook *hook = hooks; hook->replacement; hook++)
        if (function == *hook->original)
            function = hook->replacement;
    real_ffi_call(signature, function, result, arguments);
}

/* Starts tracking blocks of `size` bytes or more. Call it again to take in new libraries. */
EXPORT bool track(size_t size) {
    if (!make_tables())
        return false;
    if (!real_malloc)
        find_originals(hooks);
    large_size = size;
    patch_new_libraries(hooks);
    return tracking = true;
}

/* Live bytes from the C library's malloc, or -1 if the process uses another. `unused` gets the
 * bytes that malloc keeps for reuse. It visits every free chunk, so its cost varies. */
EXPORT int64_t heap_bytes(int64_t *unused) {
    enum { MAPPED = 4, IN_USE = 7, UNUSED = 8 };
    struct wide { size_t fields[10]; };
    struct narrow { unsigned fields[10]; }; /* before glibc 2.33; wraps at 4 GiB */
    static struct wide (*mallinfo2)(void);
    static struct narrow (*mallinfo)(void);
    static bool looked;
    if (!looked) {
        void *libc = dlopen("libc.so.6", RTLD_LAZY | RTLD_NOLOAD);
        if (libc && dlsym(libc, "malloc") == (void *)real_malloc) {
            mallinfo2 = dlsym(libc, "mallinfo2");
            mallinfo = dlsym(libc, "mallinfo");
        }
        looked = true;
    }
    if (mallinfo2) {
        struct wide info = mallinfo2();
        *unused = info.fields[UNUSED];
        return info.fields[MAPPED] + info.fields[IN_USE];
    }
    if (mallinfo) {
        struct narrow info = mallinfo();
        *unused = info.fields[UNUSED];
        static int64_t total = -1; /* follows the changes, which are smaller than the wrap */
        uint32_t wrapped = info.fields[MAPPED] + info.fields[IN_USE];
        total = total < 0 ? wrapped : total + (int32_t)(wrapped - (uint32_t)total);
        return total = total < 0 ? wrapped : total;
    }
    return -1;
}
