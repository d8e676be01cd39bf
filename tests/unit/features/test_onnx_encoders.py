import numpy as np
import pytest
from support.encoders import ALL_STATISTICS, extract_vectors
from support.tiny_encoders import write_endpoint_graph

from scenebench.base.errors import InputError
from scenebench.features.embedding import Embedding

RAMP = np.arange(1, 10001, dtype=np.float32)  # windows of 4000 start at 1, 3001 and 6001
GRAPH = {"model": "net.onnx", "input_rate": 8000}


@pytest.mark.parametrize("shape", [{}, {"clips": 1}, {"samples": "any"}])
def test_full_windows_cover_the_whole_clip(shape):
    write_endpoint_graph(**shape)
    settings = GRAPH | {"pooling": ["mean", "maximum"]}
    settings |= {"window_seconds": 0.5} if "samples" in shape else {}
    actual = extract_vectors([RAMP, RAMP[:10]], 8000, **settings)
    np.testing.assert_allclose(actual, [[3001, 7000, 6001, 10000], [1, 0, 1, 0]])
    assert extract_vectors([RAMP], 8000, **settings, output="label")[0, 0] == -3001
    slowed = extract_vectors([RAMP, RAMP[:10]], 80000, **settings, speed=0.1)
    np.testing.assert_array_equal(slowed, actual)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model": "birdnet"}, "takes 4000 samples, which are not 3 s at 32000 Hz"),
        ({"model": "birdnet.onnx"}, "set `input_rate`"),
        ({"model": "birdnet.onnx", "input_rate": 8000, "output": "labl"}, "did you mean 'label'"),
        ({"model": "birdnet.onnx", "input_rate": 8000, "pooling": "deviation"}, "Add `mean`"),
        ({"model": "ast", "input_rate": 8000}, "`input_rate` is only for an .onnx file"),
    ],
)
def test_invalid_settings_are_rejected(settings, message):
    write_endpoint_graph("birdnet.onnx")
    with pytest.raises(InputError, match=message):
        extract_vectors([RAMP], **settings)


@pytest.mark.parametrize("indices", [(0, -1), [(0, -1)]], ids=["no time axis", "one position"])
def test_deviation_is_omitted_for_one_vector_per_window(indices):
    write_endpoint_graph(indices=indices)
    np.testing.assert_allclose(extract_vectors([RAMP], 8000, **GRAPH), [[3001, 7000]])
    actual = extract_vectors([RAMP], 8000, **GRAPH, pooling=ALL_STATISTICS)
    np.testing.assert_allclose(actual, [[3001, 7000, 6001, 10000]])


def test_deviation_is_kept_for_an_output_with_a_time_axis():
    write_endpoint_graph(indices=[[0], [-1]])
    endpoints = [1, 4000, 3001, 7000, 6001, 10000]
    actual = extract_vectors([RAMP], 8000, **GRAPH)
    np.testing.assert_allclose(actual, [[np.mean(endpoints), np.std(endpoints)]], rtol=1e-6)


def test_perch_windows_are_centred_and_scaled_to_a_quarter():
    write_endpoint_graph("perch_v2.onnx")
    signals = [RAMP[:4000], 1e-4 * RAMP - 0.3, np.zeros(4000, np.float32)]
    actual = extract_vectors(signals, 8000, model="perch_v2.onnx", input_rate=8000)
    np.testing.assert_allclose(actual, [[-0.25, 0.25], [-0.25, 0.25], [0, 0]], atol=1e-6)


def test_only_perch_is_normalised_by_default():
    assert Embedding(model="perch").peak_level == 0.25
    assert Embedding(model="birdnet").peak_level is None
    assert Embedding(model="perch/superchip.onnx", input_rate=8000).peak_level is None


def test_stored_settings_reproduce_unnormalised_features_with_deviation():
    write_endpoint_graph("perch_v2.onnx")
    feature = Embedding(
        model="perch_v2.onnx", input_rate=8000, peak_level=None, window_deviation=True
    )
    actual = extract_vectors([RAMP], 8000, **feature.serialize()["settings"])
    deviation = np.std([1, 3001, 6001])
    np.testing.assert_allclose(actual, [[3001, 7000, deviation, deviation]])
