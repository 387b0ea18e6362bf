# `make run` fails when the bug shows. `make run DEVICE=nvidia` chooses a device, by index or by part of a name.
# `make benchmark` also times the launches.
CFLAGS ?= -std=c99 -g -Wall -Wextra
LDLIBS ?= -lOpenCL
SOURCES = main.c $(wildcard support/*.c)

reproducer: $(SOURCES) $(wildcard support/*.h)
	$(CC) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) -o $@ $(SOURCES) $(LDLIBS) -lm

run: reproducer
	./reproducer "$$DEVICE"

benchmark: reproducer
	./reproducer --benchmark "$$DEVICE"

clean:
	rm -f reproducer

.PHONY: run benchmark clean
