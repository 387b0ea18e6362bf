/* The parts of the layer that makes a good driver bad. ../README.md describes the faults. */
#ifndef FAULT_H
#define FAULT_H

#include "../layer.h"

/* script.c: the faults that CLFAULT asks for. */
enum { MOST_FAULTS = 256, MOST_SETTINGS = 12 };
struct fault {
    const char *kind;
    const char *keys[MOST_SETTINGS], *values[MOST_SETTINGS];
    _Atomic long occasions;
};
/* The next fault of this kind after `previous`, which is NULL at first. */
struct fault *next_fault(const char *kind, struct fault *previous);
#define EACH_FAULT(f, kind) for (struct fault *f = next_fault(kind, NULL); f; f = next_fault(kind, f))
/* Faults that name a platform or a device apply while it is the one last used. */
void use_device(cl_device_id device);
const char *text(const struct fault *fault, const char *key);
long long number(const struct fault *fault, const char *key, long long absent);
/* Counts an occasion for the fault, and says whether it strikes on this one. */
bool strikes(struct fault *fault);
/* Crashes, exits or hangs if the fault says so; otherwise gives the status to fail with. */
cl_int misbehave(const struct fault *fault, cl_int usual_status);
void note(const char *format, ...) __attribute__((format(gnu_printf, 1, 2)));
uint64_t random_bits(void);

/* notes.c: what the layer remembers about handles. */
enum topic {
    SOURCE, FAILED_BUILD, MEMORY, ARGUMENT, SVM_ARGUMENT, OPEN_GATE, DOOMED, NOTIFY, NOTIFY_DATA, SVM_SIZE, FIRST_RUN
};
/* A NULL value forgets. */
void remember(enum topic topic, const void *handle, size_t index, void *value);
void *recall(enum topic topic, const void *handle, size_t index);
/* The nth handle that has a note on this topic. */
void *nth_handle(enum topic topic, size_t n);

/* change.c: wrong values. */
void change_values(const struct fault *fault, void *values, size_t usual_size);
size_t changed_offset(const struct fault *fault, size_t usual_size);
/* Changes a buffer, an image or SVM once `*event` completes, and puts the change's own event there. */
void change_memory(const struct fault *fault, cl_command_queue queue, cl_mem memory, char *svm, size_t base,
                   cl_event *event);
/* Gives the app its event, if it asked for one. */
void hand_over(cl_event event, cl_event *event_ret);

/* late.c: a device that has died without saying so. */
void kill_device(void);
/* The status of a call that waits for the device. */
cl_int late_status(const char *command);
/* Marks an event as one that will turn out to have failed, if the device is dead. */
cl_int doom(cl_int status, const cl_event *event);

/* capacity.c: counts a new object against the device's memory, and refuses it or a later launch if that is full. */
cl_mem take_memory(cl_mem memory, cl_int *status_ret);
cl_int check_capacity(void);

/* times.c: enqueues a kernel this many times, with one event whose timestamps span them all. */
cl_int launch_repeatedly(long long times, cl_command_queue queue, cl_kernel kernel, cl_uint dimensions,
                         const size_t *offset, const size_t *global, const size_t *local, cl_uint wait_count,
                         const cl_event *waits, cl_event *event);

/* limits.c */
cl_int check_work_group(cl_uint dimensions, const size_t *local);
bool lacks_format(const cl_image_format *format);

void hook_builds(cl_icd_dispatch *table);
void hook_capacity(cl_icd_dispatch *table);
void hook_late_errors(cl_icd_dispatch *table);
void hook_launches(cl_icd_dispatch *table);
void hook_limits(cl_icd_dispatch *table);
void hook_memory(cl_icd_dispatch *table);
void hook_times(cl_icd_dispatch *table);
void hook_transfers(cl_icd_dispatch *table);
void hook_user_events(cl_icd_dispatch *table);

#endif
