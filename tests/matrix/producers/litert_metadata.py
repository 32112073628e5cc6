"""Adds metadata to each LiteRT file of a folder, with MediaPipe's writer."""

import sys
from pathlib import Path

import numpy as np
from mediapipe.tasks.python.metadata.metadata_writers import image_classifier, metadata_writer

folder, models = map(Path, sys.argv[1:])
for path in models.glob("*.tflite"):
    stated = np.load(path.with_suffix(".npz"))
    labels = metadata_writer.Labels()
    labels.add(["Katze", "Hund", "Vogel"], "de", "labels_de.txt")
    labels.add(["cat", "dog", "bird"], "en", "labels_en.txt")
    writer = image_classifier.MetadataWriter.create(
        bytearray(path.read_bytes()), stated["mean"].tolist(), stated["std"].tolist(), labels
    )
    (folder / path.name).write_bytes(writer.populate()[0])
