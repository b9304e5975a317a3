import math

import numpy as np
import pytest
import torch
from clouds import AWKWARD, chair
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.special import softmax
from torch import nn
from torch.nn import functional as F

import gridproj
from gridproj.features.blocks import block_arrays
from gridproj.features.samples import normalised
from gridproj.nn import MultiScaleUNet, PatchUNet
from gridproj.nn.layers import group_max

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")


def with_biases(net):
    for name, weight in net.named_parameters():
        if name.endswith("bias"):
            nn.init.normal_(weight, std=0.3)
    return net


def dense_at_points(net, values, idx):
    batch = torch.arange(len(values))[:, None]
    img = values.new_zeros(len(values), net.side, net.side, values.shape[2])
    img[batch, idx[..., 0], idx[..., 1]] = values
    return net(img.permute(0, 3, 1, 2))[batch, :, idx[..., 0], idx[..., 1]]


def projected(clouds, **options):
    idx = np.stack([gridproj.embed(points, **options).idx for points in clouds])
    return torch.tensor(np.stack(clouds), dtype=torch.float32), torch.from_numpy(idx)


def test_the_papers_parameter_count():
    assert sum(weight.numel() for weight in MultiScaleUNet(50).parameters()) == 1_139_890


def test_dense_is_the_papers_network_written_plainly():
    torch.manual_seed(0)
    net, img = with_biases(MultiScaleUNet(5, grid=(3, 4))), torch.randn(2, 3, 12, 12)

    def inception(module, x):
        sources = range(len(module.weights) // 2)
        branches = []
        for i, bias in enumerate(module.bias.chunk(2)):
            weight = torch.cat([module.kernels(s)[i] for s in sources], 3).permute(0, 3, 1, 2)
            branches.append(F.conv2d(x, weight, bias, padding=i).relu())
        return torch.cat(branches, 1)

    first = inception(net.down[0], img)
    second = inception(net.down[1], F.max_pool2d(first, 4))
    x = net.fc(second.amax((2, 3))).relu()[..., None, None].expand(-1, -1, 3, 3)
    x = inception(net.up[1], torch.cat([x, second], 1))
    x = inception(
        net.up[0], torch.cat([x.repeat_interleave(4, 2).repeat_interleave(4, 3), first], 1)
    )
    torch.testing.assert_close(
        net(img), F.conv2d(x, net.head.weight[..., None, None], net.head.bias)
    )


@settings(max_examples=30)
@given(
    st.sampled_from([(6,), (1, 5), (4, 1), (3, 4), (2, 2, 3), (2, 1, 2, 2)]),
    st.sampled_from([(1, 3), (1,), (3,)]),
    st.booleans(),
    st.sampled_from([0, 0.05, 0.4, 1]),
    st.integers(0, 1000),
)
def test_sparse_equals_dense_in_outputs_and_gradients(grid, kernels, skips, fill, seed):
    torch.manual_seed(seed)
    side = math.prod(grid)
    net = with_biases(MultiScaleUNet(4, 2, grid, kernels, skips)).double()
    pixels = torch.stack([torch.randperm(side**2)[: max(1, int(fill * side**2))] for _ in "ab"])
    idx = torch.stack([pixels // side, pixels % side], 2)
    values = torch.randn(*pixels.shape, 2, dtype=torch.float64)
    values[0, 0] = 0  # a point at the origin is still a point
    dense, sparse = dense_at_points(net, values, idx), net.forward_sparse(values, idx)
    torch.testing.assert_close(sparse, dense)
    gradients = [torch.autograd.grad(out.sin().sum(), net.parameters()) for out in (sparse, dense)]
    torch.testing.assert_close(*gradients)


def test_sparse_equals_dense_at_full_size():
    torch.manual_seed(0)
    net, (points, idx) = with_biases(MultiScaleUNet()), projected([chair()])
    with torch.no_grad():
        assert (
            net.forward_sparse(points, idx) - dense_at_points(net, points, idx)
        ).abs().max() < 1e-5


def test_a_projection_for_another_grid_is_refused():
    net = MultiScaleUNet(grid=(4, 4))
    with pytest.raises(ValueError, match="same grid"):
        net.forward_sparse(*projected([chair(50)]))
    with pytest.raises(ValueError, match="permute"):
        net(torch.zeros(1, 16, 16, 3))


@pytest.mark.parametrize("columns", [5, 8])  # the core takes multiples of 4, and torch the rest
def test_group_max_and_its_gradient(columns):
    rows, groups = torch.randn(20, columns, requires_grad=True), torch.randint(20, (7, 3))
    ours, plain = group_max(rows, groups), rows[groups].amax(1)
    assert torch.equal(ours, plain)
    torch.testing.assert_close(
        *(torch.autograd.grad(out.square().sum(), rows) for out in (ours, plain))
    )


def test_blocks_agree_with_brute_force():
    points, idx = (each.numpy() for each in projected([chair(700)], clusters=9))
    blocks, xyz, pixels = block_arrays(points, idx, (16, 16)), points[0], idx[0]
    centres = blocks["centres"][0]
    for members, centre in zip(blocks["members"], centres, strict=True):
        same_quarter = (pixels // 8 == pixels[members[0]] // 8).all(axis=1)
        assert set(members) == set(np.flatnonzero(same_quarter))
        np.testing.assert_allclose(centre, xyz[same_quarter].mean(axis=0), atol=1e-5)
    for i in range(0, 700, 50):
        spread = xyz[abs(pixels - pixels[i]).max(axis=1) <= 1].var(axis=0)
        expected = 2 * spread / (spread.sum() + 1e-5)
        np.testing.assert_allclose(blocks["down"][0, i, 9:12], expected, atol=2e-3)
    mix = softmax(-100 * cdist(xyz, centres, "sqeuclidean"), axis=1)
    np.testing.assert_allclose(blocks["mix"][0], mix, atol=1e-5)
    np.testing.assert_allclose(blocks["up"][0, :, 3:6], 10 * (xyz - mix @ centres), atol=1e-4)
    squares = cdist(centres, centres, "sqeuclidean")
    np.testing.assert_allclose(blocks["attention"][0, 1], (-10 * squares).clip(-20), atol=1e-4)
    assert np.array_equal(blocks["neighbours"], squares.argsort(axis=1)[:, :8])


def test_a_cloud_scores_the_same_alone_shuffled_or_in_a_batch():
    torch.manual_seed(0)
    net = PatchUNet(6, 3, depth=2).eval()
    for layer in *net.quarters, *net.patches:
        nn.init.normal_(layer.out.weight, std=0.1)
    a, b = projected([chair(600)], clusters=5), projected([chair(600, 1)], clusters=9)
    alone, order = net(*a), torch.randperm(600)
    torch.testing.assert_close(
        net(a[0][:, order], a[1][:, order]), alone[:, order], atol=1e-3, rtol=0
    )
    together = net(torch.cat([a[0], b[0]]), torch.cat([a[1], b[1]]))
    torch.testing.assert_close(together[:1], alone, atol=1e-3, rtol=0)


@pytest.mark.parametrize("n", [1, 3, 300])
@pytest.mark.parametrize("kind", ["identical", "collinear", "lattice", "islands"])
def test_awkward_clouds_give_finite_scores_and_gradients(kind, n):
    net = PatchUNet(4, depth=1)
    net(*projected([normalised(AWKWARD[kind](n))])).square().sum().backward()
    assert all(weight.grad.isfinite().all() for weight in net.parameters())


@needs_cuda
def test_cuda_agrees_with_the_cpu():
    points, idx = projected([chair()])
    patch, paper = PatchUNet().eval(), MultiScaleUNet()
    for net, call in (patch, patch), (paper, paper.forward_sparse):
        expected = call(points, idx)
        net.cuda()
        torch.testing.assert_close(call(points.cuda(), idx).cpu(), expected, atol=2e-2, rtol=0)
