import warnings

import pytest

from mljax.data import DataNotice, load


@pytest.fixture(autouse=True)
def no_unexpected_notices(request):
    """A notice that a test does not ask for is a failure."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", DataNotice)
        warnings.filterwarnings("ignore", ".*All labels are constant")  # as in most tiny files
        if usual := getattr(request.module, "USUAL_NOTICES", None):
            warnings.filterwarnings("ignore", f".*({usual})")
        yield


@pytest.fixture
def write(tmp_path):
    def write(name, contents):
        path = tmp_path / name
        path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return path

    return write


@pytest.fixture
def read(write):
    """Loads a file with these contents, and checks that the sparse result is the same."""

    def read(name, contents, **options):
        path = write(name, contents)
        dense = load(path, **options)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DataNotice)
            sparse = load(path, sparse=True, **options)
        assert sparse.x.format == "csr"
        assert sparse.x.toarray() == pytest.approx(dense.x, rel=1e-14, abs=0, nan_ok=True)
        return dense

    return read
