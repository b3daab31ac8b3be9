"""Passwords and signed queries in URLs stay out of the store, apart from one private file while a run goes on."""

import base64
import stat

import pytest

from corpus_ops.engine.execute.observer import Observer
from corpus_ops.engine.store import open_store
from corpus_ops.errors import DataError, RecipeError
from corpus_ops.recipe.loading import load_recipe
from corpus_ops.runs.local import drive
from corpus_ops.runs.request import Request
from corpus_ops.runs.run import Run, start
from tests.support.corpus import cli, prose, write_rows

QUIET = Observer(lambda _: None, lambda _: None)


def holders(project):
    return [path for path in project.root.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()]


@pytest.fixture
def signed(project, served):
    """Every kind of key that takes a URL has one with a password and a signature."""

    def url(name):
        return served.url.replace("//", "//me:hunter2@") + f"/{name}?X-Amz-Signature=hunter2"

    write_rows(project.data / "a.jsonl", [prose(1)])
    write_rows(project.data / "b.jsonl", [prose(2)])
    write_rows(project.data / "items.jsonl", [prose(3)])
    (project.data / "list.txt").write_text(url("b.jsonl") + "\n")
    project.recipe(
        sources={"one": {"url": url("a.jsonl")}, "two": {"url_list": url("list.txt")}},
        decontaminate={"against": {"quiz": {"url": url("items.jsonl")}}},
    )
    return project


def invited(project):
    store = open_store(project.root)
    return store, start(store, load_recipe(project.file), Request(), QUIET).invite()


def test_a_run_on_one_machine_writes_no_secret(signed):
    done = signed.cli()
    assert "hunter2" not in done.stdout + done.stderr
    assert holders(signed) == []


def test_tasks_read_the_secrets_from_a_private_file_that_goes_with_the_release(signed, served):
    store, ticket = invited(signed)
    (holder,) = holders(signed)
    assert stat.S_IMODE(holder.stat().st_mode) == 0o600
    assert "hunter2" not in ticket.model_dump_json()

    assert drive(Run(store, ticket, QUIET)).release
    (download,) = served.gets("a.jsonl")
    assert download.headers["Authorization"] == "Basic " + base64.b64encode(b"me:hunter2").decode()
    assert holders(signed) == []


def test_gc_removes_the_secrets_of_an_abandoned_run_whose_tasks_then_say_so(signed):
    store, ticket = invited(signed)
    cli("gc", "--root", signed.root)
    assert len(holders(signed)) == 1, "the run may be between two tasks"
    cli("gc", "--grace", 0, "--root", signed.root)
    assert holders(signed) == []
    with pytest.raises(DataError, match=r"a\.jsonl has a password or a query.*Start a new run"):
        drive(Run(store, ticket, QUIET))


def test_a_description_is_stored_without_its_password(signed):
    signed.run(set=["description=From postgres://me:hunter2@db.test/pages last week."])
    assert holders(signed) == []


def with_args(args):
    return {"clean": {"steps": [{"python": {"function": "rules:keep", "args": args}}]}}


@pytest.mark.parametrize(
    ("keys", "setting"),
    [
        (with_args({"db": "postgres://me:hunter2@db.test/a"}), "clean.steps.0.python.args.db"),
        (with_args({"db": [{"at": "see redis://:hunter2/#@db.test"}]}), "args.db.0.at"),
        (with_args({"repo": "https://hunter2@git.test/a"}), "args.repo"),
        (with_args({"hosts": {"ftp://me:hunter2@a.test": 1}}), "args.hosts"),
        (with_args({"db": "host=db.test password=hunter2"}), "args.db"),
        (with_args({"api_key": "hunter2"}), "args.api_key"),
        (with_args({"login": "ghp_hunter2" + "aB3" * 10}), "args.login"),
        (
            {"annotate": {"a": {"function": "rules:rate", "args": {"u": "https://a.test/?sig=hunter2"}}}},
            "a.args.u",
        ),
        ({"exclude": [{"file": "a.jsonl", "reason": "https://a.test/7?token=hunter2"}]}, "exclude.0.reason"),
        ({"resources": {"slurm": {"options": ["--comment=s3://me:hunter2@bucket"]}}}, "options.0"),
    ],
)
def test_a_credential_that_would_be_stored_is_refused_and_not_shown(project, keys, setting):
    project.recipe(**keys)
    with pytest.raises(RecipeError, match=rf"corpus\.yaml.*{setting} .*environment") as raised:
        project.run()
    assert "hunter2" not in str(raised.value)
    assert holders(project) == []


def test_values_that_only_resemble_a_credential_are_taken(project):
    args = {
        "urls": ["https://a.test:8080/@ann?page=2&max_tokens=9", "postgres://me@db.test/a", "http://%@%"],
        "to_fill_in": ["postgres://me:${PASSWORD}@db.test", "https://a.test/?token={token}"],
        "patterns": [r"://(?:[^/@]*@)?", r"https://\w+:\w+@", r"password=\S+"],
        "token": "<mask>",
        "key": "id",
        "words": ["password", "secret"],
    }
    assert load_recipe(project.recipe(**with_args(args))).recipe.clean.steps[0].args == args
