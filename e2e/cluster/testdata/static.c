/* Built with -static, so that no preload reaches it. */
#include <stdio.h>
#include <unistd.h>

int main(void)
{
	for (;;) {
		puts("alive");
		fflush(stdout);
		sleep(1);
	}
}
