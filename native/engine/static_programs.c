#include "static_programs.h"

#include <asm/stat.h>
#include <elf.h>
#include <linux/fcntl.h>
#include <linux/stat.h>
#include <linux/time.h>

#include "records.h"

#define PATIENCE_NANOSECONDS 2000000000ul
#define OPEN_TO_PEEK (O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY)

static bool lacks_dynamic_linker(long file, const Elf64_Ehdr *head) {
    if (!starts_with((char *)head->e_ident, ELFMAG) || head->e_machine != ELF_MACHINE) return false;
    for (int number = 0; number < head->e_phnum; number++) {
        Elf64_Phdr segment = {.p_type = PT_INTERP};
        SYS(pread64, file, &segment, sizeof segment, head->e_phoff + number * sizeof segment);
        if (segment.p_type == PT_INTERP) return false;
    }
    return true;
}

static const char *interpreter_in(char *line) {
    char *start = line + 2;
    while (*start == ' ' || *start == '\t') start++;
    for (line = start; *line > ' ';) line++;
    *line = 0;
    return start;
}

/* A program that gains privileges is left alone, since it would not gain them while traced. */
static bool is_plain_static(int folder, const char *path, bool may_be_script) {
    union {
        Elf64_Ehdr head;
        char line[256];
    } start = {.line = {0}};
    struct stat status;
    if (SYS(newfstatat, folder, path, &status, AT_EMPTY_PATH) || !S_ISREG(status.st_mode) ||
        status.st_mode & (S_ISUID | S_ISGID) || !(status.st_mode & (S_IXUSR | S_IXGRP | S_IXOTH)))
        return false;
    long file = *path ? SYS(openat, folder, path, OPEN_TO_PEEK) : folder;
    if (FAILED(file)) return false;
    SYS(pread64, file, &start, sizeof start - 1, 0);
    bool found = lacks_dynamic_linker(file, &start.head) &&
                 FAILED(SYS(fgetxattr, file, "security.capability", NULL, 0));
    if (*path) SYS(close, file);
    if (!may_be_script || !starts_with(start.line, "#!")) return found;
    return is_plain_static(AT_FDCWD, interpreter_in(start.line), false);
}

/* The request is a file named after the thread, which the launcher deletes once it has answered.
 * It stays open meanwhile, as proof that the launcher knows this thread by the same number.
 * A new file can be seen before it is open, so it gets that name only afterwards. */
void await_launcher_if_static(int folder, const char *path) {
    if (!is_plain_static(folder, path, true)) return;
    char name[PATH_SIZE], draft[PATH_SIZE];
    append_number(append_text(append_text(name, records_folder()), "/waiting/"), SYS(gettid));
    append_text(append_text(draft, name), ".new");
    long request = open_file(draft, O_WRONLY | O_CREAT);
    if (FAILED(request)) return;
    SYS(renameat, AT_FDCWD, draft, AT_FDCWD, name);
    u64 deadline = nanoseconds() + PATIENCE_NANOSECONDS;
    while (!SYS(faccessat, AT_FDCWD, name, 0) && nanoseconds() < deadline)
        SYS(nanosleep, (&(struct timespec){0, 100000}), NULL);
    SYS(unlinkat, AT_FDCWD, name, 0);
    SYS(close, request);
}
