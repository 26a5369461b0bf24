/* Preloaded into parkwatch, to stall it at points that no signal from outside could hit. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

/* Freezes the whole process as it is about to write $FREEZE_BEFORE to a socket: after every look at a clock. */
ssize_t sendmsg(int socket, const struct msghdr *message, int flags) {
    const char *text = getenv("FREEZE_BEFORE");
    for (size_t i = 0; text && i < message->msg_iovlen; i++) {
        if (memmem(message->msg_iov[i].iov_base, message->msg_iov[i].iov_len, text, strlen(text))) {
            raise(SIGSTOP);
        }
    }
    ssize_t (*real)(int, const struct msghdr *, int) = dlsym(RTLD_NEXT, "sendmsg");
    return real(socket, message, flags);
}

/* With $NO_KILL_TIMER, the process is as in a virtual machine whose kernel stands still too. */
int timer_settime(timer_t timer, int flags, const struct itimerspec *value, struct itimerspec *old) {
    int (*real)(timer_t, int, const struct itimerspec *, struct itimerspec *) = dlsym(RTLD_NEXT, "timer_settime");
    return getenv("NO_KILL_TIMER") ? 0 : real(timer, flags, value, old);
}

/* Once the file $HANG_HOLDER exists, the holder's thread never comes back from reading the clock. */
int clock_gettime(clockid_t clock, struct timespec *time) {
    const char *file = getenv("HANG_HOLDER");
    char thread[16] = "";
    if (file && clock == CLOCK_BOOTTIME && prctl(PR_GET_NAME, thread) == 0 && strcmp(thread, "holder") == 0) {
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
