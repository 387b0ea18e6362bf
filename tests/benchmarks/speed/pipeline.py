"""An OpenCV pipeline on video frames, for the speed benchmark: `pipeline.py FRAMES`.

The camera pans over a textured scene by a fraction of a pixel, with fresh sensor noise, so no frame repeats.
"""

import sys

import cv2
import numpy as np

WIDTH, HEIGHT = 1920, 1080


def main(frames: int) -> None:
    """Finds the edges and the motion in each frame."""
    if not cv2.ocl.useOpenCL():
        sys.exit("OpenCV has no OpenCL device")
    random = np.random.default_rng(1)
    scene = np.zeros((HEIGHT, WIDTH, 3), np.uint8)
    for cells, strength in ((6, 150), (40, 70), (300, 30)):
        layer = random.integers(0, strength, (cells, cells, 3), np.uint8)
        scene += cv2.resize(layer, (WIDTH, HEIGHT))
    previous = None
    for number in range(frames):
        pan = np.array([[1, 0, number * 2.3], [0, 1, number * 0.7]])
        frame = cv2.warpAffine(scene, pan, (WIDTH, HEIGHT), borderMode=cv2.BORDER_WRAP)
        frame += random.integers(0, 4, frame.shape, np.uint8)

        gray = cv2.cvtColor(cv2.UMat(frame), cv2.COLOR_BGR2GRAY)
        smooth = cv2.GaussianBlur(gray, (5, 5), 1.2)
        across = cv2.Sobel(smooth, cv2.CV_32F, 1, 0)
        down = cv2.Sobel(smooth, cv2.CV_32F, 0, 1)
        edges = cv2.convertScaleAbs(cv2.magnitude(across, down), alpha=4)
        motion = cv2.absdiff(smooth, smooth if previous is None else previous)
        _, moving = cv2.threshold(motion, 3, 255, cv2.THRESH_BINARY)
        shown = cv2.addWeighted(edges, 0.7, moving, 0.3, 0)
        cv2.resize(shown, (WIDTH // 2, HEIGHT // 2)).get()
        previous = smooth


if __name__ == "__main__":
    main(int(sys.argv[1]))
