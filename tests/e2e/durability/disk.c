/* Preloaded into a job, makes the files under its working directory misbehave as the environment says.
 *
 * DISK_LOG=FILE      logs each write, sync, rename and new folder, with paths from the working directory
 * DISK_KILL_AT=N     SIGKILL at the Nth of those; a write is torn first
 * DISK_FULL=A:B      files whose paths hold A or B share DISK_ROOM bytes, until a file "freed" exists
 * DISK_SLOW=A        a sync of such a file takes 40 ms
 * DISK_WAIT=A        a write to such a file makes a folder "waiting", and waits until a file "freed" exists
 * DISK_WAIT_FROM=N   but only once the file holds N bytes
 * DISK_STALL=A       a sync of such a file makes a folder "stalled", and never returns
 * DISK_OUTAGES=1     a read, write or sync fails while the file's folder holds a file "down"
 */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static atomic_long calls, used;

static long number(const char *name) { return getenv(name) ? atol(getenv(name)) : 0; }

/* `path` from the working directory, or NULL if it lies elsewhere. */
static const char *inside(const char *path) {
    char here[PATH_MAX];
    if (path[0] != '/') return strncmp(path, "./", 2) ? path : path + 2;
    if (!getcwd(here, sizeof here) || strncmp(path, here, strlen(here))) return NULL;
    return path[strlen(here)] ? path + strlen(here) + 1 : ".";
}

static const char *path_of(int fd, char path[PATH_MAX]) {
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    ssize_t len = readlink(link, path, PATH_MAX - 1);
    if (len <= 0 || path[0] != '/') return NULL;
    path[len] = 0;
    return inside(path);
}

static int matches(const char *name, const char *path) {
    for (const char *part = getenv(name); path && part && *part;) {
        size_t len = strcspn(part, ":");
        if (memmem(path, strlen(path), part, len)) return 1;
        part += len + (part[len] == ':');
    }
    return 0;
}

static int is_last(const char *path) { return path && ++calls == number("DISK_KILL_AT"); }

static long logged(const char *call, const char *path, long result) {
    if (!path || result < 0 || !getenv("DISK_LOG")) return result;
    char line[PATH_MAX + 16];
    int fd = open(getenv("DISK_LOG"), O_WRONLY | O_APPEND | O_CREAT, 0600);
    syscall(SYS_write, fd, line, (size_t)snprintf(line, sizeof line, "%s %s\n", call, path));
    close(fd);
    return result;
}

static int is_down(const char *path) {
    const char *slash = path && number("DISK_OUTAGES") ? strrchr(path, '/') : NULL;
    if (!slash) return 0;
    char marker[PATH_MAX + 8];
    snprintf(marker, sizeof marker, "%.*s/down", (int)(slash - path), path);
    return access(marker, F_OK) == 0;
}

static int must_wait(int fd, const char *path) {
    struct stat file;
    if (!matches("DISK_WAIT", path) || access("freed", F_OK) == 0) return 0;
    return fstat(fd, &file) == 0 && file.st_size >= number("DISK_WAIT_FROM");
}

ssize_t read(int fd, void *bytes, size_t len) {
    char buffer[PATH_MAX];
    if (number("DISK_OUTAGES") && is_down(path_of(fd, buffer))) return errno = EIO, -1;
    return syscall(SYS_read, fd, bytes, len);
}

static ssize_t write_by(long call, int fd, const void *bytes, size_t len, off64_t offset) {
    char buffer[PATH_MAX];
    const char *path = path_of(fd, buffer);
    if (is_last(path)) syscall(call, fd, bytes, len / 2, offset), raise(SIGKILL);
    while (must_wait(fd, path)) mkdir("waiting", 0700), usleep(1000);
    if (is_down(path)) return errno = EIO, -1;
    if (matches("DISK_FULL", path) && access("freed", F_OK)) {
        long room = number("DISK_ROOM") - used;
        if (room <= 0) return errno = ENOSPC, -1;
        if (len > (size_t)room) len = room;
        used += len;
    }
    return logged("write", path, syscall(call, fd, bytes, len, offset));
}

ssize_t write(int fd, const void *bytes, size_t len) { return write_by(SYS_write, fd, bytes, len, 0); }

ssize_t pwrite64(int fd, const void *bytes, size_t len, off64_t offset) {
    return write_by(SYS_pwrite64, fd, bytes, len, offset);
}

static int sync_by(long call, int fd) {
    char buffer[PATH_MAX];
    const char *path = path_of(fd, buffer);
    if (is_last(path)) raise(SIGKILL);
    if (is_down(path)) return errno = EIO, -1;
    if (matches("DISK_SLOW", path)) usleep(40000);
    while (matches("DISK_STALL", path)) mkdir("stalled", 0700), pause();
    return logged("sync", path, syscall(call, fd));
}

int fsync(int fd) { return sync_by(SYS_fsync, fd); }

int fdatasync(int fd) { return sync_by(SYS_fdatasync, fd); }

int rename(const char *from, const char *to) {
    if (is_last(inside(to))) raise(SIGKILL);
    return logged("rename", inside(to), renameat(AT_FDCWD, from, AT_FDCWD, to));
}

int mkdir(const char *path, mode_t mode) {
    return logged("mkdir", inside(path), mkdirat(AT_FDCWD, path, mode));
}
