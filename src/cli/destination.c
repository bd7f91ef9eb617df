// Writes the profile under a temporary name, and then chooses its name under a lock.
#include "cli/destination.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

#include "base/numbers.h"
#include "cli/output_name.h"
#include "cli/saved_profile.h"
#include "profile/file.h"

// Another run holds the lock for milliseconds. Whoever holds it for seconds is something else, such
// as `flock FILE nostall run`, and waiting for that would never end.
enum { LOCK_ATTEMPTS = 500 };
#define LOCK_RETRY_NS (10 * MILLISECOND_NS)

typedef enum {
    TAKE_NAME,
    MOVE_EARLIER, // to FILE.old, and look at the name again
    TRY_NEXT_NAME,
    TRY_RANKED_PATH,
    GIVE_WAY, // the profile is empty, and is not saved
} move;

static status cannot_save(const char *path) {
    return FAIL(STATUS_IO, "cannot write %s: %s", path, strerror(errno));
}

// PATH.old for the suffix ".old" and the number 1, then PATH.old.2 and so on.
static bool make_name(const char *path, const char *suffix, int number, char name[PATH_MAX]) {
    errno = ENAMETOOLONG;
    int size = number > 1 ? snprintf(name, PATH_MAX, "%s%s.%d", path, suffix, number)
                          : snprintf(name, PATH_MAX, "%s%s", path, suffix);
    return size < PATH_MAX;
}

static bool exists(const char *path) {
    struct stat found;
    return !lstat(path, &found);
}

static bool is_of_run(found_file file, int64_t start_ns) {
    return file.kind == FOUND_RUN && file.start_unix_ns == start_ns;
}

static bool find_run(const char *path, const char *suffix, int64_t start_ns, char name[PATH_MAX]) {
    for (int number = 1; make_name(path, suffix, number, name) && exists(name); number++)
        if (is_of_run(look_for_run(name), start_ns)) return true;
    return false;
}

// A file beside the profile replaces its like from an earlier run, and steps around any other.
static bool free_side_name(const char *path, const char *suffix, char name[PATH_MAX]) {
    for (int number = 1; make_name(path, suffix, number, name); number++) {
        if (!exists(name)) return true;
        if (look_for_run(name).kind != FOUND_OTHER && !unlink(name)) return true;
    }
    return false;
}

// Renaming onto a symbolic link would replace the link, and not the file that it names.
static void follow_link(const char *path, char target[PATH_MAX]) {
    struct stat found;
    if (lstat(path, &found) || !S_ISLNK(found.st_mode) || !realpath(path, target))
        snprintf(target, PATH_MAX, "%s", path);
}

// Locks the file of this name, which is made empty if there is none, and gives the descriptor that
// holds the lock. That is -1 for a file that cannot be opened. Where the file system has no locks
// the run goes on without, and only two that end within a moment of each other can then collide.
static int lock_name(const char *name) {
    for (int attempt = 1;; attempt++) {
        int file = open(name, O_RDWR | O_CREAT | O_NONBLOCK | O_CLOEXEC, 0666);
        if (file < 0) return -1;
        bool is_busy = flock(file, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK;
        // The last holder may have put another file in the place of the one that was opened.
        struct stat opened, named;
        bool is_current =
            !fstat(file, &opened) && !stat(name, &named) && opened.st_ino == named.st_ino;
        if ((!is_busy && is_current) || attempt == LOCK_ATTEMPTS) return file;
        close(file);
        nanosleep(&(struct timespec){0, LOCK_RETRY_NS}, NULL);
    }
}

static bool has_good_old(const char *path) {
    char name[PATH_MAX];
    for (int number = 1; make_name(path, ".old", number, name) && exists(name); number++) {
        found_file old = look_for_run(name);
        if (old.kind == FOUND_RUN) return !old.went_wrong;
    }
    return false;
}

// A job's ranks need not overlap in time, so only its name shows a profile to be another job's.
static bool is_of_fellow_rank(const destination *d, const found_file *there) {
    const launcher_place *own = &d->place, *other = &there->place;
    return *d->ranked_path && other->rank && other->rank != own->rank &&
           (!*own->job || !*other->job || !strcmp(own->job, other->job));
}

// A rank that has `path` stays there, or its earlier profile would be left beside the new one.
static bool needs_ranked_path(const destination *d) {
    if (!*d->ranked_path) return false;
    found_file there = look_for_run(d->path);
    return there.place.rank != d->place.rank &&
           (is_of_fellow_rank(d, &there) || output_name_is_shared(d->path));
}

static void take_ranked_path(destination *d) {
    memcpy(d->path, d->ranked_path, sizeof d->path);
    *d->ranked_path = '\0';
    d->earlier_start_ns = d->ranked_start_ns;
    d->is_forced = false; // the user did not name this file
}

// The destination as the files now decide it, with the file that its path leads to.
static destination settle(const destination *given, char target[PATH_MAX]) {
    destination d = *given;
    if (needs_ranked_path(&d)) take_ranked_path(&d);
    follow_link(d.path, target);
    return d;
}

static move choose_move(const destination *d, const char *name, bool is_first_name,
                        const profile *p) {
    found_file there = look_for_run(name);
    bool is_empty = profile_is_empty(p), went_wrong = run_went_wrong(p);
    if (there.kind == FOUND_NOTHING || is_of_run(there, d->own_start_ns)) return TAKE_NAME;
    if (!is_first_name) return TRY_NEXT_NAME;
    if (there.kind == FOUND_OTHER) return d->is_forced ? TAKE_NAME : TRY_NEXT_NAME;
    if (is_of_fellow_rank(d, &there)) return TRY_RANKED_PATH;
    if (there.is_empty) return TAKE_NAME;
    if (!is_of_run(there, d->earlier_start_ns)) return is_empty ? GIVE_WAY : TRY_NEXT_NAME;
    if (d->is_default && is_empty) return GIVE_WAY;
    if (*d->ranked_path && there.place.rank != d->place.rank) return MOVE_EARLIER;
    // However many runs in a row go wrong, the last good one stays.
    if (went_wrong && there.went_wrong && there.has_ended && has_good_old(name)) return TAKE_NAME;
    if (d->is_default) return MOVE_EARLIER;
    // A script reads the file that it named, and must not take the earlier run for this one. So an
    // empty profile does get that name. A profile whose run had not ended may be of a job that is
    // still going.
    return is_empty || (went_wrong && !there.went_wrong) || !there.has_ended ? MOVE_EARLIER
                                                                             : TAKE_NAME;
}

static status move_earlier(const char *path) {
    char old[PATH_MAX];
    return free_side_name(path, ".old", old) && !rename(path, old) ? STATUS_OK : cannot_save(old);
}

// Leaves `name` "" if the profile gives way. `lock` is to be closed once the profile has the name.
static status choose_name(destination *d, char path[PATH_MAX], const profile *p,
                          char name[PATH_MAX], int *lock) {
    for (int number = 1;;) {
        if (!make_name(path, "", number, name)) return cannot_save(path);
        *lock = lock_name(name);
        if (*lock < 0 && !exists(name)) return cannot_save(name);
        move next = choose_move(d, name, number == 1, p);
        if (next == GIVE_WAY) *name = '\0';
        if (next == GIVE_WAY || next == TAKE_NAME) return STATUS_OK;
        if (next == MOVE_EARLIER) TRY(move_earlier(name));
        if (next == TRY_NEXT_NAME) number++;
        if (next == TRY_RANKED_PATH) {
            take_ranked_path(d);
            follow_link(d->path, path);
        }
        if (*lock >= 0) close(*lock);
        *lock = -1;
    }
}

status destination_prepare(destination *d) {
    TRY(output_file_check(d->path, d->is_forced ? NULL : &run_output));
    d->place = launcher_own_place();
    d->earlier_start_ns = look_for_run(d->path).start_unix_ns;
    d->ranked_start_ns = look_for_run(d->ranked_path).start_unix_ns;
    return STATUS_OK;
}

status destination_save(const destination *given, const profile *p, char saved[PATH_MAX]) {
    char path[PATH_MAX];
    destination d = settle(given, path);
    output_file file;
    TRY(output_file_open(&file, d.path, NULL));
    status result = output_file_finish(&file, profile_write(p, file.stream));
    snprintf(saved, PATH_MAX, "%s", path);
    int lock = -1;
    if (result == STATUS_OK && *file.temporary) result = choose_name(&d, path, p, saved, &lock);
    result = output_file_place(&file, result, *saved ? saved : NULL);
    if (lock >= 0) close(lock);
    if (!strcmp(saved, path)) snprintf(saved, PATH_MAX, "%s", d.path);
    return result;
}

bool destination_find_earlier(const destination *d, char earlier[PATH_MAX]) {
    char path[PATH_MAX];
    int64_t earlier_start_ns = settle(d, path).earlier_start_ns;
    return find_run(path, ".old", earlier_start_ns, earlier);
}

bool destination_keep_window(const destination *d, char window[PATH_MAX]) {
    char path[PATH_MAX], own[PATH_MAX];
    settle(d, path);
    return find_run(path, "", d->own_start_ns, own) && free_side_name(own, ".window", window) &&
           (!link(own, window) || !rename(own, window));
}
