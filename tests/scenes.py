"""Images of bright shapes on black, and functions that find those exactly."""

import numpy as np
from scipy import ndimage

EXACT = {"translate": 6, "flip": True, "turns": True, "edge": "zeros", "verbose": False}


def scenes(count=40, side=48, seed=0):
    """Each has two ellipses at any angle, which never touch: a red one and a green one."""
    random = np.random.default_rng(seed)
    y, x = np.mgrid[:side, :side] / side
    images = np.zeros((count, side, side, 3), np.float32)
    for image in images:
        for channel, start in enumerate((0.12, 0.68)):
            across, down = x - random.uniform(start, start + 0.2), y - random.uniform(0.15, 0.85)
            angle, length = random.uniform(0, np.pi), random.uniform(0.1, 0.16)
            along = across * np.cos(angle) + down * np.sin(angle)
            beside = down * np.cos(angle) - across * np.sin(angle)
            image[..., channel] = (along / length) ** 2 + (beside / 0.06) ** 2 < 1
    return images


def segment(images):
    """Returns probabilities of the background, red and green, pixel by pixel."""
    return np.stack([1 - images[..., :2].sum(axis=3), images[..., 0], images[..., 1]], axis=3)


def detect(images, score=lambda box: 0.9):
    found = []
    for image in images:
        boxes, labels = [], []
        for label in (0, 1):
            for rows, columns in ndimage.find_objects(ndimage.label(image[..., label] > 0.5)[0]):
                boxes.append([columns.start, rows.start, columns.stop, rows.stop])
                labels.append(label)
        found.append({"boxes": boxes, "scores": list(map(score, boxes)), "labels": labels})
    return found


def row_of(results, metric, transform, **columns):
    """Returns the one at the end of that curve."""
    columns = {"class_name": None, "subset": None, "against": None} | columns
    rows = [
        row
        for row in results.figures
        if (row.metric, row.transform) == (metric, transform)
        and all(getattr(row, key) == value for key, value in columns.items())
    ]
    return rows[-1]
