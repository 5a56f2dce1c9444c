"""TensorFlow. Its own kernels are compiled for one set; only those of oneDNN dispatch."""

from flopline.libraries.adapter import Adapter, Probe
from flopline.profile.libraries import Libraries, LoadedLibrary


class TensorFlow(Adapter):
    name = "TensorFlow"
    package = "tensorflow"
    files = r"/libtensorflow(_cc|_framework)?\.so[^/]*$"
    thread_switch = "TF_NUM_INTRAOP_THREADS"
    widen = "Set TF_ENABLE_ONEDNN_OPTS=1, or build TensorFlow with --copt=-march=native."
    probe = Probe(
        "tensorflow",
        "tensorflow.config.set_visible_devices([], 'GPU'); a = tensorflow.ones((384, 384))",
        ("tensorflow.exp(a)", "a @ a"),
    )

    def explain(self, library: LoadedLibrary, libraries: Libraries) -> str | None:
        return (
            "The sets that TensorFlow's start-up message offers to enable are those that its own "
            "kernels were built without. Matrix products and convolutions go to oneDNN, which "
            "chooses for itself."
        )
