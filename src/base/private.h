// Makes files and folders that only this user can open, and always can, whatever the umask.
// Each fails as the function that it stands for does, with errno set.
#pragma once

#include <stdio.h>

enum { PRIVATE_FILE_MODE = 0600, PRIVATE_FOLDER_MODE = 0700 };

// open, with O_CREAT and O_CLOEXEC.
int private_open(const char *path, int flags);

// fopen for writing. `flags` is O_TRUNC or O_EXCL.
FILE *private_fopen(const char *path, int flags);

// mkdtemp.
char *private_mkdtemp(char *pattern);
