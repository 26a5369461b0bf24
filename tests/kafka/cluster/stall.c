/* Preloaded into parkwatch, to stall it at points that no signal from outside could hit. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <netdb.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

static _Atomic time_t cut_until;

static int is_about_to_write(const struct msghdr *message, const char *variable) {
    const char *text = getenv(variable);
    for (size_t i = 0; text && i < message->msg_iovlen; i++) {
        if (memmem(message->msg_iov[i].iov_base, message->msg_iov[i].iov_len, text, strlen(text))) {
            return 1;
        }
    }
    return 0;
}

/* While the network is cut, DNS does not answer. */
int getaddrinfo(const char *node, const char *service, const struct addrinfo *hints, struct addrinfo **result) {
    while (time(NULL) < cut_until) {
        usleep(100000);
    }
    int (*real)(const char *, const char *, const struct addrinfo *, struct addrinfo **) =
        dlsym(RTLD_NEXT, "getaddrinfo");
    return real(node, service, hints, result);
}

/* Freezes the whole process as it is about to write $FREEZE_BEFORE to a socket: after every look at a clock. Cuts the
   network for ten seconds, once, as it is about to write $CUT_BEFORE. */
ssize_t sendmsg(int socket, const struct msghdr *message, int flags) {
    if (is_about_to_write(message, "FREEZE_BEFORE")) {
        raise(SIGSTOP);
    }
    if (!cut_until && is_about_to_write(message, "CUT_BEFORE")) {
        cut_until = time(NULL) + 10;
    }
    if (time(NULL) < cut_until) {
        errno = ENETUNREACH;
        return -1;
    }
    ssize_t (*real)(int, const struct msghdr *, int) = dlsym(RTLD_NEXT, "sendmsg");
    return real(socket, message, flags);
}

/* With $NO_KILL_TIMER, the process is as in a virtual machine whose kernel stands still too. */
int timer_settime(timer_t timer, int flags, const struct itimerspec *value, struct itimerspec *old) {
    int (*real)(timer_t, int, const struct itimerspec *, struct itimerspec *) = dlsym(RTLD_NEXT, "timer_settime");
    return getenv("NO_KILL_TIMER") ? 0 : real(timer, flags, value, old);
}

/* Once the file $HANG_HOLDER exists, the holder's thread never comes back from reading the clock. With $NO_KILL_TIMER
   neither does the fence's, so that it loses its race with the broker's thread. */
int clock_gettime(clockid_t clock, struct timespec *time) {
    const char *file = getenv("HANG_HOLDER");
    char thread[16] = "";
    if (file && clock == CLOCK_BOOTTIME && prctl(PR_GET_NAME, thread) == 0 &&
        (strcmp(thread, "holder") == 0 || (strcmp(thread, "fence") == 0 && getenv("NO_KILL_TIMER")))) {
        while (access(file, F_OK) == 0) {
            pause();
        }
    }
    static int (*real)(clockid_t, struct timespec *);
    if (!real) {
        real = dlsym(RTLD_NEXT, "clock_gettime");
    }
    return real(clock, time);
}
