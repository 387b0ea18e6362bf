/* The stand-in for Direct3D that an app shares with the `direct3d` layer. */
#ifndef FAKE_DIRECT3D_H
#define FAKE_DIRECT3D_H

#include <stddef.h>

enum {
    D3D10_DEVICE = 0x4010,
    D3D11_DEVICE = 0x4019,
    D3D9_DEVICE = 0x4022,
    ADAPTER_D3D9 = 0x2020,
    ALL_DEVICES_FOR_D3D10 = 0x4013,
    ALL_DEVICES_FOR_D3D11 = 0x401C,
    ALL_DEVICES_FOR_D3D9 = 0x4025,
    ALL_DEVICES_FOR_DX9_MEDIA_ADAPTER = 0x2024,
    CONTEXT_D3D10_DEVICE = 0x4014,
    CONTEXT_D3D11_DEVICE = 0x401D,
    CONTEXT_D3D9_DEVICE = 0x4026,
    CONTEXT_ADAPTER_D3D9 = 0x2025,
    MEM_D3D11_RESOURCE = 0x401E,
    IMAGE_D3D11_SUBRESOURCE = 0x401F,
    INVALID_D3D11_DEVICE = -1006,
    INVALID_D3D11_RESOURCE = -1007,
    D3D11_RESOURCE_ALREADY_ACQUIRED = -1008,
    D3D11_RESOURCE_NOT_ACQUIRED = -1009,
};

/* What the app passes as a Direct3D device. The layer reads it, as a driver would. */
struct fake_device {
    int is_removed;
};

/* A buffer has `width` bytes and no height. Only a volume has a depth. A pixel has 1, 2 or 4 channels of 8 bits. */
struct fake_subresource {
    size_t width, height, depth, channels;
    unsigned char *contents;
};

/* What the app passes as a buffer, texture or surface. Its subresources are its levels, faces or planes. */
struct fake_resource {
    size_t count;
    struct fake_subresource subresources[6];
};

/* A cl_dx9_surface_info_khr. */
struct fake_surface_info {
    struct fake_resource *resource;
    void *shared_handle;
};

#endif
