#include "nodes.h"

#include "thread.h"

/* A function's nodes times all nodes stay below this. So the first 2,000 paths are all kept,
 * and in a tree of any size so are those to a function that is reached in few ways. */
#define DETAIL (1ul << 22)
/* Folding keeps the innermost caller that has no more nodes than this, and those below it. */
#define FEW_NODES 4

Node left_out;
static Code marker_code = {.number = FOLDED_CALLS, .size = 2, .library = true};
static Map nodes;
static u64 scope_count;

static u64 node_count(void) { return header->streams[NODES].used / sizeof(NodeRecord); }
static u64 key_of(u64 context, const Code *code) { return (context << BLOCK_BITS) + code->number + 1; }
/* Each scope repeats the user's frames, which is no reason to fold them. */
static u64 ways_to(const Code *code) { return code->nodes / (code->library ? 1 : scope_count + 1); }

/* Recursion would make a node for every path through it. A call can reuse an ancestor's node when
 * that changes neither the set of functions on the stack nor the innermost line of the user's. */
static Node *make_node(Node *parent, u64 context, Code *code) {
    static u64 next_base = FIRST_CONTEXT;
    Node node = {.parent = parent, .code = code, .caller = context, .distinct = 1};
    if (parent) {
        Node *same = parent;
        while (same && same->code != code) same = same->parent;
        node.distinct = parent->distinct + !same;
        node.user_context = parent->code->library ? parent->user_context : context;
        bool sure = !parent->code->library && !parent->code->doubtful;
        node.sure_context = sure ? context : parent->sure_context;
        if (same && same->distinct == node.distinct &&
            (!code->library || same->user_context == node.user_context) &&
            (!code->doubtful || same->sure_context == node.sure_context))
            return same;
    }
    /* Before a frame's first instruction, its pointer can lie just before the bytecode. */
    node.base = next_base + 2;
    next_base += code->size + 4;
    Node *kept = allocate(sizeof node);
    if (!kept) return give_up(GAP_NO_MEMORY), NULL;
    *kept = node, code->nodes++;
    NodeRecord entry = {node.base, context, code->number, code->size, kept};
    return record(NODES, &entry, sizeof entry) == NOT_RECORDED ? NULL : kept;
}

static Node *child_of(Node *parent, u64 context, Code *code) {
    u64 *slot = map_slot(&nodes, key_of(context, code));
    if (!slot) return give_up(GAP_NO_MEMORY), NULL;
    return (Node *)(*slot ?: (*slot = (u64)make_node(parent, context, code)));
}

Node *scope_node(u64 origin, u32 label) {
    static Map codes;
    Code wanted = {.number = FIRST_SCOPE + label, .size = 2};
    Node *known = (Node *)map_value(&nodes, key_of(origin, &wanted));
    if (known) return known;
    /* Each scope has totals of its own, and must not take the room that counting needs. */
    if (label != LOST_LABEL && (is_half_full(NODES) || is_half_full(TOTALS)))
        return scope_node(CONTEXT_NONE, LOST_LABEL);
    Code **code = (Code **)map_slot(&codes, wanted.number);
    if (!code || (!*code && !(*code = allocate(sizeof wanted)))) return give_up(GAP_NO_MEMORY), NULL;
    **code = wanted, scope_count++;
    return child_of(NULL, origin, *code);
}

static bool may_fold(const Node *caller, const Code *callee, bool crowded) {
    if (caller->code->number >= FIRST_SCOPE && !is_marker(caller)) return false;
    if ((callee->library || callee->doubtful) && !is_plain_library(caller->code)) return false;
    return crowded || is_marker(caller) || ways_to(caller->code) > FEW_NODES;
}

Node *node_for(Node *parent, u64 context, Code *code) {
    /* Library frames under an import or Numba's compiler would make nearly all of the nodes. */
    if (parent && parent->code->sets_up && code->library) return &left_out;
    Node *known = (Node *)map_value(&nodes, key_of(context, code));
    if (known) return known;
    bool crowded = is_half_full(NODES);
    if (!crowded && ways_to(code) * node_count() < DETAIL) return child_of(parent, context, code);

    Node *kept = parent;
    while (kept && may_fold(kept, code, crowded)) context = kept->caller, kept = kept->parent;
    if (crowded && is_plain_library(code)) return child_of(kept, context, &marker_code);
    if (kept == parent) return child_of(parent, context, code);
    Node *marker = child_of(kept, context, &marker_code);
    return marker ? child_of(marker, marker->base, code) : NULL;
}

static Node *library_node_at(u64 context) {
    const NodeRecord *first = stream_start(NODES);
    u64 count = node_count();
    if (!count || context < FIRST_CONTEXT) return NULL;
    for (; count > 1; count -= count / 2)
        if (first[count / 2].base - 2 <= context) first += count / 2;
    Node *node = first->node;
    return context < first->base + first->size && is_plain_library(node->code) ? node : NULL;
}

u64 outline_of(u64 context) {
    Node *node = library_node_at(context);
    return node ? node->user_context : context;
}

u64 folded_context(u64 context) {
    Node *node = library_node_at(context);
    if (!node) return context;
    while (node->parent && node->parent->code->library) node = node->parent;
    Node *marker = child_of(node->parent, node->caller, &marker_code);
    return marker ? marker->base : node->caller;
}
