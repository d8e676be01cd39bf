"""The optimised layers against PyTorch's own, and the GRU against its equations."""

import copy

import plain_models
import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.testing import assert_close

from scenebench.models.cnn import Cnn
from scenebench.models.crnn import Crnn
from scenebench.models.dnn import Dnn
from scenebench.models.fnn import Fnn
from scenebench.models.kernels import spectral
from scenebench.models.kernels.fused import apply_norm_dropout_pool
from scenebench.models.kernels.gru import Gru
from scenebench.models.kernels.product import Linear, disable_custom_kernels
from scenebench.models.networks.inference import count_multiply_adds


@pytest.fixture(autouse=True)
def seed_torch():
    torch.manual_seed(0)


def assert_same_outputs_and_gradients(actual, expected, inputs, **tolerance):
    gradients = torch.randn_like(expected)
    assert_close(actual, expected, **tolerance)
    assert_close(
        *(torch.autograd.grad(out, inputs, gradients) for out in (actual, expected)), **tolerance
    )


@pytest.mark.parametrize("training", [False, True])
def test_gru_follows_its_equations(training):
    layer = Gru(5, 7, 0.25).double().train(training)
    nn.init.normal_(layer.project.bias)
    clips = (3 * torch.randn(4, 11, 5).double()).requires_grad_()  # large, so that gates saturate
    torch.manual_seed(1)
    actual = layer(clips)
    torch.manual_seed(1)
    masks = [
        functional.dropout(torch.ones(shape).double(), 0.25, training)
        for shape in ((4, 1, 5), (4, 7))
    ]
    expected = plain_models.run_gru(
        clips, layer.project.weight.T, layer.project.bias, layer.recurrent, *masks
    )
    assert_same_outputs_and_gradients(actual, expected, [clips, *layer.parameters()])


@pytest.mark.parametrize("shape", [(2, 23, 5), (1, 1, 1), (3, 10, 2), (5, 501, 4), (2, 12, 20)])
def test_spectral_convolution_matches_conv2d(shape):
    clips = torch.randn(*shape, 3, dtype=torch.double, requires_grad=True)
    weight = torch.randn(4, 3, 5, 5, dtype=torch.double, requires_grad=True)
    expected = functional.conv2d(clips.permute(0, 3, 1, 2), weight, padding=2).permute(0, 2, 3, 1)
    assert_same_outputs_and_gradients(spectral.convolve(clips, weight), expected, [clips, weight])


def test_linear_matches_nn_linear():
    layer, rows = Linear(5, 3), torch.randn(2, 4, 5, requires_grad=True)
    expected = functional.linear(rows, layer.weight, layer.bias)
    assert_same_outputs_and_gradients(layer(rows), expected, [rows, *layer.parameters()])


@pytest.mark.parametrize("pool, dropout", [(1, 0), (2, 0), (3, 0), (1, 0.25), (4, 0.25)])
def test_fused_block_matches_norm_relu_dropout_pool(pool, dropout):
    norm, maps = nn.BatchNorm2d(6, eps=1e-3), torch.randn(3, 9, 8, 6, requires_grad=True)
    nn.init.normal_(norm.weight), nn.init.normal_(norm.bias)
    always_positive = nn.BatchNorm2d(6)
    nn.init.constant_(always_positive.bias, 100)
    torch.manual_seed(1)
    mask = apply_norm_dropout_pool(maps, always_positive, dropout, 1) > 0
    reference = copy.deepcopy(norm)
    reference.weight, reference.bias = norm.weight, norm.bias
    torch.manual_seed(1)
    actual = apply_norm_dropout_pool(maps, norm, dropout, pool)
    activations = (
        reference(maps.permute(0, 3, 1, 2)).relu() * mask.permute(0, 3, 1, 2) / (1 - dropout)
    )
    expected = functional.max_pool2d(activations, (1, pool)).permute(0, 2, 3, 1)
    assert_same_outputs_and_gradients(
        actual, expected, [maps, *norm.parameters()], atol=1e-4, rtol=1e-4
    )
    assert_close(
        (norm.running_mean, norm.running_var), (reference.running_mean, reference.running_var)
    )


def test_fused_dropout_has_its_rate_and_no_correlation():
    norm = nn.BatchNorm2d(32)
    nn.init.constant_(norm.bias, 100)
    first, second = (
        (apply_norm_dropout_pool(torch.randn(8, 100, 40, 32), norm, 0.25, 1) == 0).float()
        for _ in range(2)
    )
    assert first.mean() == pytest.approx(0.25, abs=0.003)
    for other_mask in (second, *(first.roll(1, axis) for axis in range(4))):
        assert (first * other_mask).mean() == pytest.approx(0.0625, abs=0.002)


@pytest.mark.parametrize(
    "precision, min_similarity", [(torch.float32, 0.9999), (torch.bfloat16, 0.97)]
)
def test_crnn_matches_the_reference_implementation(precision, min_similarity):
    sizes = {"width": 32, "pools": [5, 2], "depth": 2}
    network = Crnn(**sizes, dropout=0).build(40, 5)
    reference = plain_models.ConvNet("crnn", 40, 5, **sizes)
    for module in reference.modules():
        module.p = 0
    with torch.no_grad():
        for block, convolution in zip(network.blocks, reference.blocks[::5], strict=True):
            convolution.load_state_dict(block.convolution.state_dict())
        for index, (layer, reference_layer) in enumerate(
            zip(network.layers, reference.layers, strict=True)
        ):
            weight = layer.project.weight.T  # ordered by band; the reference's by channel
            reference_layer.weight.copy_(
                weight if index else weight.unflatten(0, (4, 32)).transpose(0, 1).flatten(0, 1)
            )
            reference_layer.recurrent.copy_(layer.recurrent)
    reference.output.load_state_dict(network.output.state_dict())
    clips = torch.randn(4, 30, 40)
    with torch.autocast("cpu", torch.bfloat16, enabled=precision == torch.bfloat16):
        actual = network(clips).float()
    expected = reference(clips)
    assert_close(actual, expected, atol=1e-4 if precision == torch.float32 else 0.06, rtol=0)
    (actual.square().sum() + expected.square().sum()).backward()
    gradients = network.blocks[0].convolution.weight.grad, reference.blocks[0].weight.grad
    assert (
        functional.cosine_similarity(*(gradient.flatten() for gradient in gradients), 0)
        > min_similarity
    )
    assert_close(
        network.eval()(clips),
        reference.eval()(clips),
        atol=1e-4 if precision == torch.float32 else 0.01,
        rtol=0,
    )


@pytest.mark.parametrize(
    "settings, count",
    [
        (Crnn(), 687_855),
        (Cnn(), 521_583),
        (Crnn(width=32, pools=[8], depth=1), 19_983),
        (Crnn(width=160, pools=[5, 2, 2, 1], depth=4), 2_622_735),
    ],
)
def test_parameter_counts_match_the_paper(settings, count):
    state = settings.build(40, 15).state_dict().values()
    assert sum(value.numel() for value in state if value.is_floating_point()) == count


@pytest.mark.parametrize("shape", [(1, 1), (3, 43), (5, 501)])
@pytest.mark.parametrize("settings", [Dnn(hidden=[9, 7]), Dnn(hidden=[9], context=1), Fnn()])
def test_frame_networks_match_builtin_layers_at_inference(settings, shape):
    network, clips = settings.build(6, 4).eval(), torch.randn(*shape, 6)
    context = settings.context
    padded = functional.pad(clips.mT, (context, context), "replicate")
    with torch.no_grad():
        with disable_custom_kernels():
            expected = network.layers(
                padded.unfold(2, 2 * context + 1, 1).permute(0, 2, 3, 1).flatten(2)
            )
        assert_close(network.compute_frame_logits(clips), expected)
        if isinstance(settings, Dnn):
            assert_close(network(clips).softmax(1), expected.log_softmax(2).mean(1).softmax(1))
        clips[0, 0, 0] = torch.nan
        assert network.compute_frame_logits(clips)[0, 0].isnan().all()


def test_crnn_1_costs_7_24_gflop():
    assert 2 * count_multiply_adds(Crnn().build(40, 15), 501, 40) == pytest.approx(
        7.24e9, rel=0.001
    )


@pytest.mark.parametrize(
    "settings, prefixes",
    [
        (Dnn(hidden=[4]), "layers.0 layers.2"),
        (Fnn(hidden=[4]), "layers.0 layers.3"),
        (Cnn(pools=[8], depth=1), "blocks.0.convolution blocks.0.norm layers.0.0 output"),
        (
            Crnn(pools=[8], depth=1),
            "blocks.0.convolution blocks.0.norm layers.0 layers.0.project output",
        ),
    ],
)
def test_tensor_keys_of_saved_models_are_stable(settings, prefixes):
    keys = settings.build(40, 3).state_dict()
    assert {key.rpartition(".")[0] for key in keys} == set(prefixes.split())
