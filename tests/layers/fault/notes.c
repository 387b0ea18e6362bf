/* What the layer remembers about handles. */
#include "fault.h"

#include <pthread.h>

static struct entry {
    enum topic topic;
    const void *handle;
    size_t index;
    void *value;
} *entries;
static size_t count;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static struct entry *find(enum topic topic, const void *handle, size_t index) {
    for (size_t i = 0; i < count; i++)
        if (entries[i].topic == topic && entries[i].handle == handle && entries[i].index == index) return &entries[i];
    return NULL;
}

void remember(enum topic topic, const void *handle, size_t index, void *value) {
    pthread_mutex_lock(&lock);
    struct entry *entry = find(topic, handle, index);
    if (entry && value) {
        entry->value = value;
    } else if (entry) {
        *entry = entries[--count];
    } else if (value) {
        struct entry *grown = realloc(entries, (count + 1) * sizeof *entries);
        if (!grown) abort();
        entries = grown;
        entries[count++] = (struct entry){topic, handle, index, value};
    }
    pthread_mutex_unlock(&lock);
}

void *recall(enum topic topic, const void *handle, size_t index) {
    pthread_mutex_lock(&lock);
    const struct entry *entry = find(topic, handle, index);
    void *value = entry ? entry->value : NULL;
    pthread_mutex_unlock(&lock);
    return value;
}

void *nth_handle(enum topic topic, size_t n) {
    const void *handle = NULL;
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < count && !handle; i++)
        if (entries[i].topic == topic && n-- == 0) handle = entries[i].handle;
    pthread_mutex_unlock(&lock);
    return (void *)handle;
}
