"""A pipe that nobody writes to is refused at once, wherever it would be opened unasked."""

import os

import pytest

from tests.manifests.samples import GANG, closeranks
from webhook.controllers.policies import PolicyFolder
from webhook.controllers.topology.feeds import open_feed
from webhook.errors import InputError
from webhook.policy.topology import TextSource
from webhook.tls.serving import ServerCertificate

REFUSAL = "is a pipe, a socket or a device, not a file"


@pytest.mark.parametrize(
    "command",
    [
        "bundle {}",
        "test {}",
        "lint {}",
        "mutate {}",
        "lint - --policies {}",
        "demo --save {}",
        "queue --kubeconfig {}/pretrain.yaml",
    ],
)
def test_a_command_names_the_pipe(tmp_path, command):
    os.mkfifo(tmp_path / "pretrain.yaml")
    result = closeranks(*command.format(tmp_path).split(), stdin=GANG)
    assert result.exit_code == 2
    assert "pretrain.yaml" in result.stderr
    assert REFUSAL in result.stderr


def test_a_pipe_that_is_named_is_read():
    reading, writing = os.pipe()
    os.write(writing, GANG.encode())
    os.close(writing)
    result = closeranks("lint", f"/dev/fd/{reading}")
    os.close(reading)
    assert "1 object in 1 file" in result.stdout


async def test_the_server_opens_none(tmp_path):
    os.mkfifo(tmp_path / "tls.crt")
    (tmp_path / "endless.yaml").symlink_to("/dev/zero")
    with pytest.raises(InputError, match=REFUSAL):
        PolicyFolder(tmp_path)
    with pytest.raises(InputError, match=REFUSAL):
        ServerCertificate().load_folder(tmp_path)
    with pytest.raises(InputError, match=REFUSAL):
        await open_feed(None, "", TextSource(file=str(tmp_path / "tls.crt"))).read({})
