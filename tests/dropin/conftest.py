import pytest

from corpus_ops.cli import preprocess as dropin
from corpus_ops.cli.app import make_app
from tests.support.tokenizers import write_bpe


@pytest.fixture(scope="session")
def bpe(tmp_path_factory):
    return write_bpe(tmp_path_factory.mktemp("bpe"))


@pytest.fixture(scope="session")
def app():
    from typer.main import get_command

    return get_command(make_app())


@pytest.fixture
def command(app, capsys):
    """Runs corpus-ops in this process. Errors are raised; what it printed is returned."""

    def run(*words):
        name, *flags = map(str, words)
        if name == "preprocess":
            dropin.preprocess(flags)
        else:
            app.main([name, *flags], standalone_mode=False)
        return capsys.readouterr()

    return run


@pytest.fixture
def preprocess(command, tmp_path, bpe):
    """Writes to out/x under the test's folder, with the small BPE unless the flags name a tokenizer."""

    def run(*words):
        named = any(str(word).startswith("--tokenizer") for word in words)
        return command(
            "preprocess", "--output-prefix", tmp_path / "out/x", *words, *["--tokenizer", bpe] * (not named)
        )

    return run
