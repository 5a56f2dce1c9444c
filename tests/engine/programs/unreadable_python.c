/* Linked into a tiny program, this makes the engine take it for a CPython whose frames are gone.
 * A real one is in that state for a few instructions at a time; here every read of them faults. */
const unsigned long Py_Version = 0x030b0000;
char PyCode_Type[512];

void _PyEval_EvalFrameDefault(void) {}

void *PyGILState_GetThisThreadState(void) { return (void *)8; }
