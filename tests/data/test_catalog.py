"""tensorflow-datasets, with sets that the tests define. Nothing here leaves the machine."""

import http.server
import os
import socket
import sys
import threading

import numpy as np
import pytest
import tensorflow_datasets as tfds

from tfinv import InputError
from tfinv.data.dataset import Dataset
from tfinv.data.image_set import Selection
from tfinv.data.images.image_form import ImageForm
from tfinv.data.readers import tfds_download


class TfinvPhotos(tfds.core.GeneratorBasedBuilder):
    """Mixed sizes, and a test split whose labels are withheld."""

    VERSION = tfds.core.Version("1.0.0")

    def _info(self):
        features = {
            "photo": tfds.features.Image(shape=(None, None, 3)),
            "kind": tfds.features.ClassLabel(names=["dark", "light"]),
        }
        return tfds.core.DatasetInfo(
            builder=self,
            features=tfds.features.FeaturesDict(features),
            supervised_keys=("photo", "kind"),
        )

    def _split_generators(self, _):
        return {"train": self._generate_examples(True), "test": self._generate_examples(False)}

    def _generate_examples(self, labelled):
        for index in range(20):
            photo = np.full((5 + index, 9, 3), 200 * (index % 2), "uint8")
            yield index, {"photo": photo, "kind": index % 2 if labelled else -1}


@pytest.fixture
def data_dir(tmp_path, monkeypatch):
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path))
    return tmp_path


def test_a_set_of_mixed_sizes_is_prepared_resized_and_split(data_dir, monkeypatch, capsys):
    source = Dataset.parse("tfinv_photos")
    train = source.read("train", Selection(form=ImageForm((4, 6))))
    assert (train.images.shape, train.class_names) == ((18, 4, 6, 3), ("dark", "light"))
    assert (train.images[:] == 200 * train.labels[:, None, None, None]).all()
    assert capsys.readouterr().out == ""

    monkeypatch.delenv("TFDS_DATA_DIR")  # the source remembers it
    assert source.read("test").images.shape == (2, 64, 64, 3)
    assert source.read("train", Selection(limit=3, classes=["light"])).images[:].min() == 200
    assert len(source.read("test", Selection(whole=True))) == 20
    with pytest.raises(InputError, match="no validation split"):
        source.read("validation")
    spread = source.read("test", Selection(whole=True, limit=6, by_class=True))
    assert np.bincount(spread.labels).tolist() == [3, 3]
    again = spread.take(np.array([4, 1])).decoded_as(ImageForm((2, 3)))
    assert again.images.shape == (2, 2, 3, 3)
    assert (again.images[:] == 200 * spread.labels[[4, 1], None, None, None]).all()
    own = source.read("test", Selection(whole=True, form=ImageForm(keeps_own_size=True)))
    assert own.image_shape == (14, 9, 3)

    (records,) = data_dir.glob("tfinv_photos/*/*-train.tfrecord*")
    records.write_bytes(records.read_bytes()[:-300])
    with pytest.raises(InputError, match="damaged or cut off"):
        source.read("test")


@pytest.mark.parametrize("listens", [False, True], ids=["refuses", "never answers"])
def test_a_failed_download_names_the_remedies(data_dir, monkeypatch, listens):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(tfds_download, "_SECONDS_TO_REACH_HOST", 0.2)
    with socket.socket() as host:
        host.bind(("127.0.0.1", 0))
        if listens:
            host.listen()
        url = f"http://127.0.0.1:{host.getsockname()[1]}/photos.zip"
        monkeypatch.setattr(TfinvPhotos, "url_infos", {url: None})
        with pytest.raises(InputError, match=r"downloading it failed .* set TFDS_DATA_DIR"):
            Dataset.parse("tfinv_photos").read("train")
    assert not list(data_dir.iterdir())


@pytest.mark.parametrize(
    ("name", "message"),
    [("mnsit", "Did you mean 'mnist'"), ("iris", "not an image classification set")],
)
def test_a_wrong_name_is_refused_before_any_download(data_dir, name, message):
    with pytest.raises(InputError, match=message):
        Dataset.parse(name).read("train")


def test_a_manual_download_gets_the_librarys_instructions(data_dir, monkeypatch):
    monkeypatch.setattr(TfinvPhotos, "MANUAL_DOWNLOAD_INSTRUCTIONS", "Sign up.\nFetch photos.zip.")
    monkeypatch.setattr(
        TfinvPhotos, "_split_generators", lambda _, dl_manager: dl_manager.manual_dir
    )
    with pytest.raises(InputError, match=r"(?s)manual.*Sign up.*Fetch photos\.zip\.$"):
        Dataset.parse("tfinv_photos").read("train")


def test_a_missing_package_is_not_blamed_on_the_connection(data_dir, monkeypatch):
    monkeypatch.setitem(sys.modules, "scipy", None)
    monkeypatch.setattr(TfinvPhotos, "_generate_examples", lambda *_: tfds.core.lazy_imports.scipy)
    with pytest.raises(InputError, match=r"(?s)cannot prepare tfinv_photos.*pip install scipy"):
        Dataset.parse("tfinv_photos").read("train")


def test_the_host_is_asked_through_the_proxy_that_the_download_will_use(monkeypatch):
    asked = []

    class Proxy(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            asked.append(self.path)
            self.send_response_only(200)
            self.end_headers()

    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with http.server.HTTPServer(("127.0.0.1", 0), Proxy) as proxy, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/photos.zip"
        monkeypatch.setenv("ALL_PROXY", f"http://127.0.0.1:{proxy.server_port}")  # not urllib's
        threading.Thread(target=proxy.handle_request, daemon=True).start()
        tfds_download._reach(url)
    assert asked == [url]


def test_a_validation_split_is_read_and_copies_leave_the_later_split(data_dir, monkeypatch):
    def examples(*greys):
        for index, grey in enumerate(greys):
            yield index, {"photo": np.full((4, 4, 3), grey, "uint8"), "kind": grey % 2}

    def splits(*_):
        parts = {"train": (0, 1, 2), "validation": (2, 3, 4), "test": (0, 3, 5, 5, 6)}
        return {name: examples(*greys) for name, greys in parts.items()}

    def greys(data):
        return sorted(data.images[:][:, 0, 0, 0].tolist())

    monkeypatch.setattr(TfinvPhotos, "_split_generators", splits)
    source = Dataset.parse("tfinv_photos")
    with pytest.warns(match="Left out 1 of the 3 validation images"):
        assert greys(source.read("validation")) == [3, 4]
    assert source.has_validation_split()
    with pytest.warns(match="Left out 2 of the 5 test images"):
        assert greys(source.read("test")) == [5, 5, 6]
    with pytest.warns(match="Left out 2"):
        assert source.read("test", Selection(limit=1)).class_counts == (1, 2)
