"""opencv_blur.py ROWS COLUMNS: blurs a grey picture with OpenCV's own kernels, and prints a checksum."""

import sys
import zlib

import cv2
import numpy

shape = (int(sys.argv[1]), int(sys.argv[2]), 3)
picture = cv2.UMat(numpy.random.default_rng(1).integers(0, 256, shape, dtype=numpy.uint8))
blurred = cv2.GaussianBlur(cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY), (5, 5), 1.2)
print(cv2.ocl.useOpenCL(), zlib.crc32(blurred.get().tobytes()), flush=True)
