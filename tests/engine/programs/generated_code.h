/* Writes functions that do some FLOPs and return a number. */
#ifdef __x86_64__
enum { RESULT_AT = 1 };
#define RETURN_A_NUMBER "\xb8\0\0\0\0\xc3" /* mov $0, %eax; ret */
static inline int encoded(int result) { return result; }
#else
enum { RESULT_AT = 0 };
#define RETURN_A_NUMBER "\0\0\x80\x52\xc0\x03\x5f\xd6" /* mov w0, 0; ret */
static inline int encoded(int result) { return 0x52800000 | result << 5; }
#endif

/* Gives where the four bytes lie that decide the result. */
static inline char *write_function(char *at, int additions, int result) {
    for (int done = 0; done < additions; done++) at = mempcpy(at, ONE_FLOP, 4);
    memcpy(at, RETURN_A_NUMBER, sizeof RETURN_A_NUMBER - 1);
    return memcpy(at + RESULT_AT, &(int){encoded(result)}, 4);
}

static inline int call(char *code) {
    __builtin___clear_cache(code, code + 512);
    return ((int (*)(void))code)();
}
