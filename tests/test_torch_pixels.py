"""The projection in a torch pipeline, against the NumPy functions."""

import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from clouds import chair
from furniture import write_furniture

import gridproj
from gridproj import nn

IDX = torch.from_numpy(np.stack([gridproj.embed(chair(30, s), size=7).idx for s in range(2)]))
DEVICES = [
    "cpu",
    pytest.param(
        "cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
    ),
]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int64])
@pytest.mark.parametrize("channels", [(), (1,), (4,)])
def test_they_agree_with_numpy(channels, dtype, device):
    values = torch.randint(1, 99, (2, 30, *channels)).to(device, dtype)
    images = nn.rasterize(values, IDX, (7, 9), fill=-1)
    assert (images.dtype, images.device) == (dtype, values.device)
    for image, own, idx in zip(images, values, IDX, strict=True):
        expected = gridproj.rasterize(own, idx, (7, 9), fill=-1)
        assert np.array_equal((image.movedim(0, -1) if channels else image).float().cpu(), expected)
        assert torch.equal(nn.rasterize(own, idx, (7, 9), fill=-1), image)
        assert torch.equal(nn.unproject(image, idx), own)
    assert torch.equal(nn.unproject(images, IDX), values)


def test_gradients_flow_and_padding_takes_none():
    idx = IDX.clone()
    idx[1, 20:] = -1
    values, images = (
        torch.rand(s, dtype=torch.float64, requires_grad=True) for s in [(2, 30, 2), (2, 2, 7, 7)]
    )
    assert torch.autograd.gradcheck(lambda x: nn.rasterize(x, idx, 7), values)
    assert torch.autograd.gradcheck(lambda x: nn.unproject(x, idx), images)
    assert nn.rasterize(values, idx, 7)[1, 0].count_nonzero() == 20
    assert nn.unproject(images, idx)[1].count_nonzero() == 40


def test_nothing_is_read_back_from_another_device():
    images = nn.rasterize(torch.empty(2, 30, 3, device="meta"), IDX.to("meta"), 7)
    assert nn.unproject(images, IDX).shape == (2, 30, 3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nn.unproject(torch.zeros(2, 7, 7, 3), IDX), "channels go first"),
        (lambda: nn.unproject(torch.zeros(3, 1, 7, 7), IDX), r"give \(B, C, H, W\)"),
        (lambda: nn.rasterize(torch.zeros(2, 3, 30), IDX, 7), "channels after that"),
        (lambda: nn.rasterize(torch.zeros(2, 30), IDX.float(), 7), "integers"),
        (lambda: nn.rasterize(torch.zeros(2, 30), IDX, 4), "outside an image of 4 x 4"),
        (lambda: nn.rasterize(torch.zeros(2, 30).byte(), IDX, 7, -1), "does not fit"),
        (lambda: nn.Project(-1), "size must be"),
        (lambda: gridproj.unproject(np.zeros((64, 7, 7)), IDX[0]), "channels seem to come first"),
        (lambda: gridproj.unproject(np.zeros((9, 64, 7, 7)), IDX[0]), "gridproj.nn.unproject"),
        (lambda: gridproj.project(np.zeros((50, 6))), r"features=points\[:, 3:\]"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_the_transform_adds_an_image_to_a_copy():
    data = SimpleNamespace(pos=torch.from_numpy(chair()).float(), x=torch.rand(2048, 2))
    found, (img, idx) = nn.Project(56)(data), gridproj.project(data.pos, data.x, size=56)
    assert np.array_equal(found.image[0].permute(1, 2, 0), img)
    assert np.array_equal(found.idx, idx)
    assert not hasattr(data, "image")


def test_the_transform_in_torch_geometric():
    geometric = pytest.importorskip("torch_geometric")
    clouds = [geometric.data.Data(pos=torch.from_numpy(chair(n)).float()) for n in (500, 900)]
    batch = geometric.data.Batch.from_data_list([*map(nn.Project(40), clouds)])
    idx, is_point = geometric.utils.to_dense_batch(batch.idx, batch.batch, fill_value=-1)
    assert torch.equal(nn.unproject(batch.image, idx)[is_point], batch.pos)


def test_the_example_learns(tmp_path, monkeypatch, capsys):
    for split in "train", "val":
        write_furniture(tmp_path / split, 4, 600)
    monkeypatch.setattr(sys, "argv", ["", str(tmp_path), "30"])
    torch.manual_seed(0)
    runpy.run_path(str(Path(__file__).parents[1] / "examples/dense_unet.py"), run_name="__main__")
    assert float(capsys.readouterr().out.split()[0]) > 50  # untrained, it has about 15
