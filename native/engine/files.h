/* Functions are named after the run, from their files. By then a file may be gone or rebuilt, so
 * the record says which version ran, and files that were made during the run are copied. */
#pragma once
#include "records.h"

/* Files that changed since the one that `descriptor` is open on count as made during the run. */
void files_note_start(long descriptor);
/* All zero for a file that cannot be found. Needs the lock. */
FileVersion files_keep(const char *path);
/* A rebuilt file can have the old one's path and inode. */
bool files_unchanged(const char *path, FileVersion version);
/* Keeps an object file that a compiler made in memory, for its code and its line tables. */
void files_keep_object(const void *bytes, u64 size);
