/* What main.c needs beside OpenCL: a device, checked calls, data files, and comparison with recorded values. */
#ifndef CLREPLAY_SUPPORT_H
#define CLREPLAY_SUPPORT_H

#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_0_APIS
#define CL_USE_DEPRECATED_OPENCL_1_1_APIS
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#define CL_USE_DEPRECATED_OPENCL_2_2_APIS
#include <CL/cl.h>
#include <CL/cl_ext.h>
#include <stdbool.h>
#include <stddef.h>

#include "system.h"

enum { PASSED = 0, FAILED = 1, CANNOT_TELL = 2 };

/* ---- The run (run.c) ---- */

struct settings {
    const char *devices[2];        /* The names of the devices to prefer, if the user names none. */
    const char *recorded_platform; /* Its compiler alone gets the vendor's build options. */
    unsigned timeout;              /* The seconds after which a call counts as hung. */
};

extern const struct settings settings;
extern cl_platform_id platform;
extern cl_device_id device;
extern cl_int status;
extern cl_event done; /* The event of a command whose own event the app did not ask for. */
extern void *unused;  /* What a call makes that made nothing in the recording. */

/* Each makes the call that has this number in the trace, and ends the program if it fails. */
#define CALL(number, ...) (enter(number, #__VA_ARGS__), check(__VA_ARGS__, NULL))
#define MAKE(number, object, ...) (enter(number, #__VA_ARGS__), object = __VA_ARGS__, check_made(object, NULL))
#define BUILD(number, program, ...) (enter(number, #__VA_ARGS__), check(__VA_ARGS__, program))
#define LINK(number, program, ...) (enter(number, #__VA_ARGS__), program = __VA_ARGS__, check_made(program, program))
/* Says that the next checks are of what earlier commands have left for this call. */
void before_call(cl_ulong number);
/* Names the format of the image that the next call makes, in case the device lacks it. */
#define FORMAT(context, access, type, ...)                                                                             \
    note_format(context, access, type, (cl_image_format){__VA_ARGS__}, #__VA_ARGS__)
#define EXTENSION(name) ((name##_fn)extension(#name))

void begin(int argc, char **argv);
int end(void);
void enter(cl_ulong number, const char *call);
void check(cl_int result, cl_program program);
void check_made(const void *object, cl_program program);
/* The next call failed in the recording. If it fails here the run has failed, but goes on as the app did. */
void failed_when_recorded(const char *recorded);
/* Something that affects the results is missing, so the run cannot pass. */
void left_out(const char *what);
/* The device cannot do what comes next as the recorded one did, so a failure from here on may not be the bug. */
void mark_inconclusive(void);
/* Whether to run a launch once more. The variable ROUNDS overrides how often. */
bool another_round(unsigned long round);
/* Waits for the command just enqueued, and checks how it ended. */
void finish(cl_command_queue queue, cl_event *event);
/* Keeps the queue's next commands waiting, as earlier work does in an app. */
void hold_queue(cl_command_queue queue);
/* Inverts these bytes of the memory, and then lets that queue go on. */
void change_and_release(void *memory, size_t start, size_t end);
/* Says what went wrong in the current call, and ends the program. */
void stop(int code, const char *format, ...);
/* Ends the program if one of this code's own calls failed. */
void require(cl_int result, const char *doing);
void note_format(cl_context context, cl_mem_flags access, cl_mem_object_type type, cl_image_format format,
                 const char *name);
const char *status_name(cl_int result);

/* ---- Times (benchmark.c) ---- */

extern bool is_benchmark;

/* In a benchmark, every queue gives timestamps. */
#define clCreateCommandQueue(context, device, properties, status)                                                      \
    clCreateCommandQueue(context, device, (properties) | (is_benchmark ? CL_QUEUE_PROFILING_ENABLE : 0), status)

/* Keeps the time of a launch that has ended. */
void time_launch(cl_event event);
/* Prints the times that were kept since it was last called, if there are any. */
void print_times(const char *launch);

/* ---- The device (device.c) ---- */

void choose_device(const char *wanted);
bool on_recorded_platform(void);
/* Whether this is the recorded platform, and it takes these options of its vendor's for an empty kernel. */
bool takes_options(const char *options, bool is_link);
/* These memory flags of its vendor's on the same conditions, and otherwise 0. */
cl_mem_flags memory_hints(cl_mem_flags hints);
/* Gives the result of a launch with no work-items. Where the device has refused that, a marker takes its place. */
cl_int or_marker(cl_int result, cl_command_queue queue, cl_event *event);
/* Ends the program on any other platform, which cannot load the recorded one's binary. */
void require_recorded_platform(void);
void require_svm(void);
void require_extension(const char *name);
/* Whether the name of one of the device's extensions holds this text. */
bool has_extension(const char *part);
void *extension(const char *name);
/* Those of the properties that the device has. None changes a result. */
cl_command_queue_properties supported(cl_command_queue_properties wanted);
/* Says so if a sub-buffer that begins here is misaligned on this device, as it was not on the recorded one. */
void check_alignment(size_t origin);
/* The work-group size, or NULL if it is too large here. For kernels whose results do not depend on it. */
const size_t *size_if_supported(cl_kernel kernel, cl_uint dimensions, const size_t *local);

/* ---- Files (files.c) ---- */

void find_files_beside(const char *program);
/* Ends the program unless the compiler can find this file by a relative path. */
void require_in_working_folder(const char *name);
/* These two give `scratch` memory. A `size` of 0 means the rest of the file, and is set to that. */
void *read_file(const char *name);
unsigned char *read_part(const char *name, size_t from, size_t *size);

/* ---- Memory (memory.c) ---- */

/* A box of bytes in the host's memory. Files hold its rows packed. With a width of 0, it is consecutive bytes. */
struct rows {
    size_t start, width, height, depth, row_pitch, slice_pitch;
};
#define ROWS(...) ((struct rows){__VA_ARGS__})
#define PACKED ROWS(.width = 0)

extern void *host; /* The host's side of the current transfer. */

/* Zeroed memory of both sizes together, to be freed. */
void *allocate(size_t size, size_t spare);
/* Memory that lasts until `free_scratch`. It ends with a zero byte. */
void *scratch(size_t size);
void free_scratch(void);
/* Memory that is never freed, `misalignment` bytes into a page. */
void *permanent(size_t size, size_t misalignment);
/* Copies a file into host memory, and gives that memory. */
void *fill_from(const char *file, void *memory, struct rows rows);
/* Makes an allocation known, so that pointers to it in the files, which are the app's, are translated. */
void note_allocation(cl_context context, void *pointer, size_t size, cl_ulong recorded_address, bool is_usm);
void free_allocation(void *pointer);
/* Translates those pointers in a kernel's argument or a fill's pattern, and gives the bytes back. */
void *relocated(void *bytes, size_t size);
/* These take a buffer, an image or an allocation. */
void load(void *object, size_t offset, const char *file);
void fill_uninitialized(void *object, size_t size);

/* ---- Buffers with device addresses (device_address.c, which is there only if the app has any) ---- */

/* It sets `status`. Pointers to the buffer in the files are translated from then on. */
cl_mem create_addressed_buffer(cl_context context, cl_mem_flags flags, size_t size, void *contents, bool uses_svm,
                               cl_ulong recorded_address);
void *device_address(cl_mem buffer);
void release_addressed_buffer(cl_mem buffer);
cl_int set_device_pointer(cl_kernel kernel, cl_uint index, void *address);
/* Lists what a kernel uses indirectly: first so many device addresses, then so many SVM pointers. */
cl_int set_indirect_pointers(cl_kernel kernel, size_t addresses, size_t svm_pointers, void **both);

/* ---- Comparison (compare.c) ---- */

/* What memory holds. */
struct buffer_type {
    /* The scalars of one element: c, s, i and l are char, short, int and long, in capitals if unsigned; h, f and d
     * are half, float and double; a dot is a byte of padding. */
    const char *element;
    bool nans_differ;      /* Some of the floats may really be integers, so the bits of a NaN count. */
    bool zeros_differ;     /* The floats were only copied, so the sign of a zero counts. */
    unsigned char bits[5]; /* The widths of the channels of a packed pixel, from the lowest. */
};

/* In a mask: a byte that nothing wrote, and one that counts unless it still holds FILL_BYTE. */
enum { UNWRITTEN = 1, MAYBE_UNWRITTEN = 2, FILL_BYTE = 0xCD };

struct expected {
    const char *file;      /* The recorded bytes. */
    size_t from, size;     /* The part of that file, of `allowed` and of `mask` that is meant; without a size, all. */
    size_t offset;         /* Where they lie in the object. */
    const struct buffer_type *type; /* What they are; without it, plain bytes. */
    size_t phase;          /* Where in an element the first of them lies. */
    /* A file with the largest error of each value, as a value of its type. An integer's is unsigned. A float's is
     * negative if the value may also be NaN or infinite. Without it, every value must be exact. */
    const char *allowed;
    /* A file of the sets of places whose records may come in any order, as 64-bit numbers: for each set the elements
     * in a record, the elements in the set, and where each starts; then 0. The errors are for the sorted records. */
    const char *sets;
    const char *mask;      /* A file with a byte for each of them, which is 0 if that one counts. */
    struct rows rows;      /* For a read: how the host's memory is laid out, */
    size_t skip;           /* and how many of its bytes come before these. */
};

/* Ends the program unless the object holds the recorded values. Then makes it hold exactly the recorded bytes,
 * so that rounding never accumulates. */
#define EXPECT(object, ...) expect(#object, object, (struct expected){__VA_ARGS__})
/* Ends the program unless a read or a map gave the recorded values. */
#define EXPECT_READ(memory, ...) expect_read(memory, (struct expected){__VA_ARGS__})

void expect(const char *name, void *object, struct expected expected);
void expect_read(const void *memory, struct expected expected);
void compare(const char *name, const struct expected *what, const unsigned char *recorded,
             const unsigned char *actual);

#endif
