// Oclgrind sees an image as its bytes, so a write beside one row lands in another. These send such a write far away.
#define CLREPLAY_INSIDE(image, position, is_inside)                                                                    \
    __attribute__((overloadable, nodebug)) static position clreplay_inside(write_only image it, position at) {         \
        return is_inside ? at : (position)(0x8000);                                                                    \
    }
CLREPLAY_INSIDE(image2d_t, int2, (uint)at.x < get_image_width(it))
CLREPLAY_INSIDE(image3d_t, int4, (uint)at.x < get_image_width(it) && (uint)at.y < get_image_height(it))
CLREPLAY_INSIDE(image2d_array_t, int4, (uint)at.x < get_image_width(it) && (uint)at.y < get_image_height(it))
CLREPLAY_INSIDE(image1d_array_t, int2, (uint)at.x < get_image_width(it))
CLREPLAY_INSIDE(image1d_t, int, 1)
CLREPLAY_INSIDE(image1d_buffer_t, int, 1)
#define write_imagef(image, at, ...) write_imagef(image, clreplay_inside(image, at), __VA_ARGS__)
#define write_imagei(image, at, ...) write_imagei(image, clreplay_inside(image, at), __VA_ARGS__)
#define write_imageui(image, at, ...) write_imageui(image, clreplay_inside(image, at), __VA_ARGS__)
