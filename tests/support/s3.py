"""An S3 server on loopback: moto's, in a process of its own."""

import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass

import boto3
from botocore.config import Config


@dataclass
class S3:
    env: dict  # for the environment of whatever should use this server
    bucket: str
    client: object  # boto3's, to set up and to check independently of the product

    @property
    def url(self):
        return f"s3://{self.bucket}"

    def put(self, key, data):
        self.client.put_object(Bucket=self.bucket, Key=key, Body=data)


@contextmanager
def serve_s3(bucket="corpus", page_size=1000):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    endpoint = f"http://127.0.0.1:{port}"
    env = {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ENDPOINT_URL_S3": endpoint,
        "AWS_ACCESS_KEY_ID": "made-up-key",
        "AWS_SECRET_ACCESS_KEY": "made-up-secret",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    own = {**os.environ, **env, "MOTO_S3_DEFAULT_MAX_KEYS": str(page_size)}
    with subprocess.Popen(command, env=own, **quiet) as process:
        try:
            _wait_for(port, process)
            client = boto3.session.Session().client(
                "s3",
                endpoint_url=endpoint,
                region_name=env["AWS_DEFAULT_REGION"],
                aws_access_key_id=env["AWS_ACCESS_KEY_ID"],
                aws_secret_access_key=env["AWS_SECRET_ACCESS_KEY"],
                config=Config(proxies={}),
            )
            client.create_bucket(Bucket=bucket)
            yield S3(env, bucket, client)
        finally:
            process.kill()


def _wait_for(port, process):
    deadline = time.monotonic() + 90
    while process.poll() is None and time.monotonic() < deadline:
        with socket.socket() as connection:
            if connection.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.05)
    raise RuntimeError("moto's server did not start")
