/* The stand-in for OpenGL that an app shares with the `gl` layer. */
#ifndef FAKE_GL_H
#define FAKE_GL_H

#include <stddef.h>

enum { GL_TEXTURE_2D = 0x0DE1 };

/* The app passes an array of these as CL_GL_CONTEXT_KHR. An object's GL name is its index, from 1.
 * A buffer has `width` bytes and no height. A texture or renderbuffer is RGBA with 8 bits a channel. */
struct fake_gl_object {
    size_t width, height;
    void *contents;
};

#endif
