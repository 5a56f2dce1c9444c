#include "files.h"

#include <asm/stat.h>
#include <linux/fcntl.h>

#define LARGEST_COPY (16 * MEGABYTE)
#define NANOSECONDS(status, time) ((status).time * 1000000000ul + (status).time##_nsec)

static u64 run_started = UINT64_MAX;

void files_note_start(long descriptor) {
    struct stat status;
    if (!SYS(fstat, descriptor, &status)) run_started = NANOSECONDS(status, st_ctime);
}

static bool may_copy(u64 size) { return size <= LARGEST_COPY && size <= current_limits().file_size; }

/* flopline/capture/exact/blocks.py looks for this name, and passes over a copy that is cut short. */
static void copy_to_folder(const char *path, FileVersion version) {
    char name[PATH_SIZE], *end = append_text(append_text(name, records_folder()), "/copy-");
    append_number(append_text(append_number(end, version.inode), "-"), version.modified);
    if (!may_copy(version.size)) return;
    long copy = open_file(name, O_WRONLY | O_CREAT | O_EXCL);
    if (FAILED(copy)) return;
    long original = open_file(path, O_RDONLY);
    if (SYS(sendfile, copy, original, NULL, version.size) != (long)version.size) SYS(unlinkat, AT_FDCWD, name, 0);
    SYS(close, original), SYS(close, copy);
}

static FileVersion version_of(const char *path, struct stat *status) {
    if (*path != '/' || SYS(newfstatat, AT_FDCWD, path, status, 0)) return (FileVersion){0, 0, 0};
    return (FileVersion){status->st_ino, status->st_size, NANOSECONDS(*status, st_mtime)};
}

FileVersion files_keep(const char *path) {
    struct stat status = {0};
    FileVersion version = version_of(path, &status);
    if (records_folder() && NANOSECONDS(status, st_ctime) >= run_started)
        copy_to_folder(path, version);
    return version;
}

bool files_unchanged(const char *path, FileVersion version) {
    FileVersion now = version_of(path, &(struct stat){0});
    return now.inode == version.inode && now.size == version.size && now.modified == version.modified;
}

/* flopline/capture/compiled/jit_objects.py looks for this name. */
void files_keep_object(const void *bytes, u64 size) {
    if (!records_folder() || !may_copy(size)) return;
    char name[PATH_SIZE], *end = append_text(append_text(name, records_folder()), "/object-");
    append_number(append_text(append_number(end, header->pid), "-"), header->streams[SYMBOLS].used);
    long file = open_file(name, O_WRONLY | O_CREAT | O_TRUNC);
    if (FAILED(file)) return;
    if (SYS(write, file, bytes, size) != (long)size) SYS(unlinkat, AT_FDCWD, name, 0);
    SYS(close, file);
}
