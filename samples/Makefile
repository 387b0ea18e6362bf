# Builds every sample into $(OUT).
OUT ?= ../target/samples
CFLAGS ?= -O1 -g -Wall -Wextra

all: $(patsubst %.c,$(OUT)/%,$(wildcard *.c))

$(OUT)/%: %.c $(wildcard *.h)
	@mkdir -p $(OUT)
	$(CC) $(CFLAGS) -o $@ $< -lOpenCL -lm

.PHONY: all
