/* Reads a thread's Python frames, and numbers the distinct stacks of the user's own code.
 *
 * Code objects are compared by address and never read, so one that has died does no harm.
 */
#include "allocations.h"

#include <string.h>

void *PyGILState_GetThisThreadState(void); /* needs no GIL */

enum { CODE_BITS = 17, SITE_BITS = 14, MOST_SITES = 1 << (SITE_BITS - 1), MOST_FRAMES = 200 };

static Layout layout;

static uintptr_t user_code[1 << CODE_BITS];
static size_t user_code_count;
static uint16_t site_index[1 << SITE_BITS];

pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
struct site sites[MOST_SITES];
size_t site_count = 1;

EXPORT void set_layout(const Layout *given) { layout = *given; }

static uintptr_t *code_slot(uintptr_t code) {
    size_t slot = scatter(code, CODE_BITS);
    while (user_code[slot] && user_code[slot] != code)
        slot = (slot + 1) % (1 << CODE_BITS);
    return &user_code[slot];
}

/* The caller keeps the code object alive for good. */
EXPORT void add_user_code(uintptr_t code) {
    if (user_code_count < 1 << (CODE_BITS - 1)) {
        *code_slot(code) = code;
        user_code_count++;
    }
}

void *this_thread_state(void) { return PyGILState_GetThisThreadState(); }

/* Inlined, so that a thread reads its own frames with plain loads. */
FRAME_WALKER void walk(void *thread_state, WordReader *read, struct place *places) {
    memset(places, 0, SITE_DEPTH * sizeof *places);
    uintptr_t frame = running_frame(&layout, (uintptr_t)thread_state + layout.thread_frame, read);
    for (int seen = 0, depth = 0; frame && seen < MOST_FRAMES && depth < SITE_DEPTH; seen++) {
        uintptr_t code = code_of_frame(&layout, frame, read);
        /* Recursion would make a new site of every depth, so only its innermost call is kept. */
        if (*code_slot(code) && (depth == 0 || places[depth - 1].code != code))
            places[depth++] = (struct place){code, read(frame + layout.frame_instruction)};
        frame = calling_frame(&layout, frame, read);
    }
}

void read_stack(void *thread_state, WordReader *read, struct place *places) {
    walk(thread_state, read, places);
}

/* Needs the lock. Once the table is full, new stacks fall to site 0. */
size_t site_of(const struct place *places) {
    if (!places[0].code)
        return 0;
    uintptr_t hash = 0;
    for (int depth = 0; depth < SITE_DEPTH && places[depth].code; depth++)
        hash = hash * 31 + places[depth].instruction;
    size_t slot = scatter(hash, SITE_BITS);
    for (; site_index[slot]; slot = (slot + 1) % (1 << SITE_BITS))
        if (!memcmp(sites[site_index[slot]].places, places, sizeof sites->places))
            return site_index[slot];
    if (site_count == MOST_SITES)
        return 0;
    memcpy(sites[site_count].places, places, sizeof sites->places);
    site_index[slot] = site_count;
    return site_count++;
}

/* Needs the lock. A library's worker thread is taken to serve the line that was last sampled. */
size_t site_here(void) {
    void *thread_state = this_thread_state();
    if (!thread_state)
        return last_sampled_site;
    struct place places[SITE_DEPTH];
    walk(thread_state, read_own_word, places); /* they hold still while it is inside malloc */
    return site_of(places);
}

EXPORT size_t count_sites(void) {
    pthread_mutex_lock(&lock);
    size_t count = site_count;
    pthread_mutex_unlock(&lock);
    return count;
}

EXPORT const struct place *places_of(size_t site) { return sites[site].places; }

/* Sums `width` columns, from `first` on, of the first `count` sites into a row for each group. */
EXPORT void add_up(const uint16_t *groups, size_t count, int first, int width, int64_t *rows) {
    pthread_mutex_lock(&lock);
    for (size_t site = 0; site < count; site++)
        for (int column = 0; column < width; column++)
            rows[groups[site] * width + column] += sites[site].counters[first + column];
    pthread_mutex_unlock(&lock);
}
