import numpy as np
import pytest
import torch

from gridproj.nn import MuGNet
from gridproj.nn.embedder import Neighbourhood
from gridproj.nn.layers import group_max
from gridproj.nn.mugnet import Blend, GraphBlock
from gridproj.training.contrast import contrastive_loss, cross_partition_weights
from gridproj.training.losses import class_loss


def graph(nodes, edges, seed=0):
    torch.manual_seed(seed)
    return torch.rand(nodes, 16, 11), torch.randint(nodes, (2, edges)), torch.rand(edges, 13)


@pytest.mark.parametrize(("depth", "fusions"), [(4, 1), (7, 0), (4, 2), (14, 1), (1, 0)])
def test_every_weight_of_each_variant_learns(depth, fusions):
    net = MuGNet(5, depth=depth, fusions=fusions)
    net(*graph(30, 100)).square().sum().backward()
    assert all(weight.grad.abs().sum() > 0 for weight in net.parameters())
    assert sum(isinstance(each, GraphBlock) for each in net.modules()) == depth + 6 * fusions


@torch.no_grad()
def test_a_scan_scores_the_same_alone_or_in_a_batch():
    net, (a, b) = MuGNet(5).eval(), (graph(700, 3000), graph(9, 20, 1))
    both = torch.cat([a[0], b[0]]), torch.cat([a[1], b[1] + 700], 1), torch.cat([a[2], b[2]])
    torch.testing.assert_close(net(*both), torch.cat([net(*a), net(*b)]))


@pytest.mark.parametrize("nodes", [1, 5])
def test_a_graph_with_no_edges_trains(nodes):
    net = MuGNet(5)
    net(*graph(nodes, 0)).sum().backward()
    assert all(weight.grad.isfinite().all() for weight in net.parameters())


def test_a_block_is_the_gated_maximum_written_plainly():
    block, (_, edge_index, _) = GraphBlock(8).eval(), graph(6, 30)
    x, edges = torch.rand(6, 8), torch.rand(30, 16)
    messages = block.send(x)[edge_index[0]] * block.gate(edges)
    around = torch.stack([messages[edge_index[1] == i].amax(0) for i in range(6)])
    expected = block.norm(block.mix(torch.cat([x, around], 1))).relu()
    torch.testing.assert_close(block(x, edge_index, edges), expected)


def test_blend_normalises_its_weights():
    blend = Blend(3)
    blend.weights.data = torch.tensor([3.0, -2.0, 1.0])
    assert blend(*torch.tensor([4.0, 100.0, 8.0])).item() == pytest.approx(5, abs=1e-3)


def test_the_embedders_layer_is_a_pointnet_on_offsets():
    torch.manual_seed(0)
    layer, neighbours = Neighbourhood(8), torch.randint(5000, (5000, 6), dtype=torch.int32)
    x, places = torch.rand(5000, 8), torch.rand(5000, 3)
    normal = layer.norm(x)
    each = layer.features(normal[neighbours] - normal[:, None])
    each = each + layer.places(places[neighbours] - places[:, None]) / 2
    expected = x + layer.out((layer.own(normal) + layer.around(each.amax(1))).relu())
    torch.testing.assert_close(layer(x, places, neighbours), expected)
    with torch.no_grad():
        torch.testing.assert_close(layer(x, places, neighbours), expected)


def test_the_contrastive_loss_worked_out_on_paper():
    # A chain of 8, with classes of 5 and 3, and a second link across their border. The present
    # partition cuts the 5 into 1 and 4, so the pieces at the border have 4 and 3.
    links = np.array([[0, 1, 2, 3, 4, 5, 6, 3], [1, 2, 3, 4, 5, 6, 7, 5]])
    classes, owners = np.array([0] * 5 + [1] * 3), np.array([0] + [1] * 7)
    assert cross_partition_weights(links, classes, owners).tolist() == [0, 0, 0, 0, 1.5, 0, 0, 1.5]
    embedding, pairs = torch.tensor([[0.0], [0.4], [0.65]]), torch.tensor([[0, 1], [1, 2]])
    loss = contrastive_loss(embedding, pairs, torch.tensor([0.0, 2.0]))
    assert loss.item() == pytest.approx((0.3 * (5 / 3 - 1) + 2 * 0.75) / 2)


@pytest.mark.parametrize("columns", [4, 20, 64])
def test_the_cores_maximum_has_the_gradient_of_torchs(columns):
    torch.manual_seed(0)
    rows, groups = torch.randn(300, columns, requires_grad=True), torch.randint(300, (200, 7))
    upstream = torch.randn(200, columns)
    found, expected = group_max(rows, groups), rows[groups].max(1).values
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(x, rows, upstream) for x in (found, expected)))


def test_a_vague_label_asks_only_for_one_of_its_classes():
    logits, allowed = torch.tensor([[0.2, 0.3, 0.5]]).log(), torch.eye(4, 3)
    allowed[3, :2] = 1
    loss = class_loss(logits, torch.tensor([3]), allowed, torch.ones(4), 1)
    assert loss.item() == pytest.approx(np.log(2))


def test_ignored_points_stay_out_of_the_loss():
    logits, truth = torch.rand(6, 3, requires_grad=True), torch.tensor([0, 1, -100, 2, -100, 1])
    weights = torch.tensor([1.0, 2.0, 3.0])
    plain = torch.nn.functional.cross_entropy(logits, truth, weights)
    torch.testing.assert_close(class_loss(logits, truth, torch.eye(3), weights, 0), plain)
    class_loss(logits, truth, torch.eye(3), weights, 1).backward()
    assert logits.grad.any(1).tolist() == (truth >= 0).tolist()
    assert class_loss(logits, truth * 0 - 100, torch.eye(3), weights, 1) == 0
