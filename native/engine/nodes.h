/* The tree of Python calls. Each code object under each distinct caller's context is a node, and
 * owns as many contexts as it has bytes of bytecode.
 *
 * A program can take any number of call paths, so the tree is kept small. A function that has been
 * reached in very many ways gets no more nodes of its own: a new path to it is folded, which means
 * that one marker stands for some of its callers. The innermost line of the user's always stays.
 *
 * All of these need the lock. */
#pragma once
#include "records.h"

typedef struct Code {
    u32 number, size;
    u32 nodes;
    bool library, sets_up;
    bool doubtful; /* not a library's, but maybe generated: the launcher then needs its callers */
} Code;

static inline bool is_plain_library(const Code *code) { return code->library && !code->sets_up; }

typedef struct Node {
    u64 base;
    struct Node *parent;
    Code *code;
    u64 caller;       /* the parent's context */
    u64 user_context; /* of the innermost caller that may be the user's */
    u64 sure_context; /* and of the innermost that surely is */
    u32 distinct;     /* how many different code objects the stack has */
} Node;

/* Stands for a frame that shares its caller's context. */
extern Node left_out;

/* The node for a call of `code` from `context`, which is one of `parent`'s. It may be `left_out` or
 * a marker. NULL if the engine gave up. */
Node *node_for(Node *parent, u64 context, Code *code);
/* A marker has only the context `base`. */
static inline bool is_marker(const Node *node) { return node->code->number == FOLDED_CALLS; }

/* The node that stacks with this label and origin stand on (scopes.h). It too has only `base`. */
Node *scope_node(u64 origin, u32 label);

/* The context without the library frames above the user's innermost line, */
u64 outline_of(u64 context);
/* and with a marker in their place. */
u64 folded_context(u64 context);
