// System calls whose arguments are known, for the tests of tracepoints.
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

int main(void) {
    // A child makes the calls, so that a filter has to be inherited.
    if (fork() == 0) {
        int sink = open("/dev/null", O_WRONLY);
        for (size_t count = 1; count <= 10; count++)
            if (write(sink, "0123456789", count) < 0) return 1;
        return fchmodat(AT_FDCWD, "absent", 0600, 0) == 0;
    }
    wait(NULL);
    return usleep(20000);
}
