import stat

import pytest
from cryptography.fernet import Fernet

from tests.deploy.compose import SECRETS, Checkout


def test_a_first_run_writes_private_secrets_and_tells_the_login(checkout):
    answer = checkout.write_env()
    assert answer.returncode == 0
    settings = checkout.settings()
    assert stat.S_IMODE(checkout.env_file.stat().st_mode) == 0o600
    assert "http://127.0.0.1:8080" in answer.stdout
    assert "user: admin" in answer.stdout
    assert [name for name in SECRETS if settings[name] in answer.stdout] == ["ADMIN_PASSWORD"]
    cipher = Fernet(settings["FERNET_KEY"])
    assert cipher.decrypt(cipher.encrypt(b"x")) == b"x"
    assert len(settings["JWT_SECRET"]) >= 64
    found = {path.name for path in checkout.folder.iterdir()}
    assert found == {".env", "data", "deploy", "docker-compose.yml", "recipes"}


def test_no_two_secrets_are_alike(checkout, tmp_path):
    checkouts = (checkout, Checkout(tmp_path / "another"))
    for each in checkouts:
        each.write_env()
    assert len({each.settings()[name] for each in checkouts for name in SECRETS}) == 2 * len(SECRETS)


def test_a_second_run_changes_nothing_and_shows_no_secret(checkout):
    checkout.write_env()
    checkout.set(AIRFLOW_PORT='"9000"  # 8080 is taken', WORKER_MEMORY="16GB")
    checkout.env_file.write_bytes(before := checkout.env_file.read_bytes().replace(b"\n", b"\r\n"))
    answer = checkout.write_env()
    assert answer.returncode == 0
    assert checkout.env_file.read_bytes() == before
    assert "http://127.0.0.1:9000\n" in answer.stdout
    assert checkout.settings()["ADMIN_PASSWORD"] not in answer.stdout


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"FERNET_KEY": None, "JWT_SECRET": ""}, ".env has no JWT_SECRET, FERNET_KEY"),
        ({"CORPUS_OPS_ROOT": "./corpus-data"}, "give a folder as STORE_DIR"),
        ({"STORE_DIR": "deploy"}, "STORE_DIR is deploy. Give the absolute path"),
        ({"CORPUS_OPS_SCRATCH": "/no/such/folder"}, "CORPUS_OPS_SCRATCH is /no/such/folder"),
        ({"CORPUS_OPS_SLOTS": "0"}, "whole number from 1"),
        ({"CORPUS_OPS_SLOTS": "16"}, "WORKER_MEMORY=8g leaves Celery too little"),
        ({"WORKER_MEMORY": "lots"}, "Write a size such as 8g"),
    ],
)
def test_a_bad_setting_is_refused_and_the_file_is_kept(checkout, changes, message):
    checkout.write_env()
    checkout.set(**changes)
    before = checkout.env_file.read_bytes()
    answer = checkout.write_env()
    assert answer.returncode == 2
    assert message in answer.stderr
    assert "Traceback" not in answer.stderr
    assert checkout.env_file.read_bytes() == before


def test_the_shell_counts_too_as_it_does_for_compose(checkout):
    assert checkout.write_env(CORPUS_OPS_ROOT="corpus-data").returncode == 2
    assert checkout.write_env(CORPUS_OPS_ROOT="s3://bucket/prefix").returncode == 0
