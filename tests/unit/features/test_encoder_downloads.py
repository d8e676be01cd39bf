import pytest
from support.encoders import serve_mock_hub

from scenebench.base.errors import EncoderUnavailableError
from scenebench.features.embedding import Embedding
from scenebench.features.encoders.files import fetch_file, fetch_weight_files


@pytest.mark.parametrize(
    ("status", "error_code", "message"),
    [
        (401, "GatedRepo", "is gated. Request access"),
        (403, "GatedRepo", "is gated. Request access"),
        (401, "RepoNotFound", "Check the name .did you mean 'openai/whisper-tiny'"),
        (404, "RepoNotFound", "Check the name .did you mean 'openai/whisper-tiny'"),
        (404, "RevisionNotFound", "has no revision 'v9'"),
        (403, None, "HTTP 403.. Check the name .did you mean 'openai/whisper-tiny'"),
    ],
)
def test_permanent_hub_errors_name_their_cause(monkeypatch, status, error_code, message):
    with (
        serve_mock_hub(monkeypatch) as hub,
        pytest.raises(EncoderUnavailableError, match=message) as caught,
    ):
        hub.errors = {"config.json": (status, error_code)}
        fetch_file("openai/wisper-tiny", "v9", "config.json")
    assert "retry" not in str(caught.value)


def test_server_error_suggests_a_retry(monkeypatch):
    with (
        serve_mock_hub(monkeypatch) as hub,
        pytest.raises(EncoderUnavailableError, match="again to retry"),
    ):
        hub.errors = {"config.json": (507, None)}
        fetch_file("tiny/whisper", None, "config.json")


def test_missing_safetensors_make_only_that_encoder_unavailable(monkeypatch):
    with (
        serve_mock_hub(monkeypatch) as hub,
        pytest.raises(EncoderUnavailableError, match="has no model"),
    ):
        hub.errors = {"model.safetensors": (404, "EntryNotFound")}
        fetch_weight_files("tiny/whisper", None)


def test_clap_names_the_repository_that_has_safetensors():
    assert Embedding(model="clap").model == "laion/clap-htsat-fused"
