/* What every test layer is built on. */
#ifndef LAYER_H
#define LAYER_H

#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../platform/system.h"

/* The layer or driver beneath this one. */
extern cl_icd_dispatch next;

/* Each layer defines this, to replace the entries that it cares about. */
void install_hooks(cl_icd_dispatch *table);

/* Answers a clGet*Info query with these bytes. */
cl_int answer(const void *bytes, size_t length, size_t size, void *value, size_t *size_ret);

/* Fails a call that returns an object. */
void *refuse(cl_int status, cl_int *status_ret);

#endif
