# SHIM
import keras

from tfinv.loading.model import Model


def standard_model(classifier: Model) -> keras.Model:
    return classifier.as_keras()
