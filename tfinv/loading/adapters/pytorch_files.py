"""PyTorch's own files. None is read, since loading any of them can unpickle."""

_RETURNS = "If you trust it, give FILE.py:FUNCTION, with a function that returns"

A_PICKLE = (
    f"is a PyTorch file or another pickle, and reading one can run code. {_RETURNS} the module: "
    "for a state dict, it builds the module and loads that into it. Or export ONNX."
)
_BY_MEMBER = {
    ("archive_format", "serialized_exported_program.json"): (
        "is a PyTorch file from `torch.export.save`, and loading one can unpickle, and so run "
        f"code. {_RETURNS} `torch.export.load(path)`. Or export ONNX."
    ),
    ("constants.pkl",): (
        "is a PyTorch file that holds TorchScript, which is code. "
        f"{_RETURNS} `torch.jit.load(path)`. Or export ONNX."
    ),
    ("data.pkl",): A_PICKLE,
}


def why_not_read(members: list[str]) -> str | None:
    """Returns the rest of a sentence that starts with the path, if PyTorch wrote this archive."""
    names = {member.rpartition("/")[2] for member in members}
    return next((reason for known, reason in _BY_MEMBER.items() if names & set(known)), None)
