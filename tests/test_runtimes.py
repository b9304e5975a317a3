"""ONNX Runtime against torch, the exported files, and what a model's file cannot do."""

import json
import pickle

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from command import assert_one_line_error, run
from towns import town

import gridproj
from gridproj import nn, shapes
from gridproj.features.examples import example_arrays
from gridproj.features.pyramid import point_pyramid
from gridproj.features.scan_inputs import ScanInputs
from gridproj.inference import store
from gridproj.inference.export import export_model
from gridproj.inference.torch_runtime import TorchRuntime
from gridproj.nn.scan_network import ScanNetwork

CHAIRS = [shapes.chair(n, n)[0] for n in (1, 300, 2048, 5000)]
TOWNS = [town(n, n) for n in (1, 30, 30_000)]
CLOUDS = {
    "shapenet-parts": CHAIRS,
    "shapenet-paper": CHAIRS,
    "aerial-lidar": TOWNS,
    "street-lidar": [each.points / 2 for each in TOWNS],
    "indoor": [each.points / 8 for each in TOWNS],
    "trained": CHAIRS,
    "surveyed": TOWNS,
}


@pytest.fixture(params=list(CLOUDS))
def both(request):
    """A model on each runtime, and some clouds for it."""
    name = request.param
    path = name if name in store.recipes() else request.getfixturevalue(name)
    return *(gridproj.load_model(path, "cpu", runtime=r) for r in ("onnx", "torch")), CLOUDS[name]


def test_the_runtimes_give_the_same_labels_on_any_number_of_threads(both):
    on_onnx, on_torch, clouds = both
    options = {"tile": 10_000, "up": "z"} if on_onnx.task == "scans" else {}
    found = np.concatenate(on_onnx.predict(clouds, threads=1, **options))
    assert np.array_equal(found, np.concatenate(on_onnx.predict(clouds, threads=3, **options)))
    with torch.autocast("cpu"):
        expected = np.concatenate(on_torch.predict(clouds, **options))
    # Rounding can move the border of a superpoint, and with it many points.
    has_superpoints = on_onnx.task == "scans" and on_onnx.settings.has_superpoints
    assert (found == expected).mean() >= (0.99 if has_superpoints else 0.999)
    copy = pickle.loads(pickle.dumps(on_onnx))
    assert np.array_equal(copy.predict(clouds[1]), on_onnx.predict(clouds[1]))


def test_exported_files_are_standard_and_give_what_torch_does(both, tmp_path):
    model, on_torch, _ = both
    export_model(model, tmp_path)
    assert json.loads((tmp_path / "model.json").read_text())["task"] == model.task
    for name, (_, untraced) in example_arrays(model.settings, model.labels).items():
        file = onnx.load(tmp_path / f"{name}.onnx")
        onnx.checker.check_model(file, full_check=True)
        assert {node.domain for node in file.graph.node} == {""}
        assert not any(weight.external_data for weight in file.graph.initializer)
        session = onnxruntime.InferenceSession(tmp_path / f"{name}.onnx")
        outputs = [each.name for each in session.get_outputs()]
        found = session.run(outputs, untraced)
        for ours, theirs in zip(
            found, on_torch.runtime.run(name, untraced, outputs, 1), strict=True
        ):
            np.testing.assert_allclose(ours, theirs, atol=2e-2, rtol=1e-3)


def test_the_export_command_replaces_nothing_unasked(tmp_path):
    arguments = "export", "aerial-lidar", "-o", "out"
    assert run(tmp_path, *arguments).stdout.count(".onnx") == 2
    assert_one_line_error(run(tmp_path, *arguments), "exists")


def test_nothing_in_a_description_becomes_a_file_or_a_library_in_the_graph(tmp_path):
    """Each way that ONNX has to name one is put where it would belong."""
    description, weights = store.load_file(store.find_model("shapenet-parts"))
    nodes = description["graphs"]["recognise"]["nodes"]
    constant = next(node for node in nodes if node[0] == "Constant")
    constant[3]["value"] |= {"data_location": 1, "external_data": {"location": "a.bin"}}
    nodes[-1][0], nodes[-1][3]["domain"] = "com.microsoft.EPContext", "com.microsoft"
    store.save_file(tmp_path / "a.safetensors", description, weights, False)
    model = gridproj.load_model(tmp_path / "a.safetensors", "cpu")
    export_model(model, tmp_path)
    file = onnx.load(tmp_path / "recognise.onnx", load_external_data=False)
    tensors = [*file.graph.initializer, *(a.t for node in file.graph.node for a in node.attribute)]
    assert not any(tensor.external_data or tensor.data_location for tensor in tensors)
    assert {each.domain for each in (*file.graph.node, *file.opset_import)} == {""}
    with pytest.raises(ValueError, match="graph 'recognise' is damaged"):
        model.predict(CHAIRS[1])


def test_weights_that_are_equal_stay_apart(surveyed, tmp_path):
    model = gridproj.load_model(surveyed, "cpu")
    model.runtime = TorchRuntime(ScanNetwork(model.settings, model.labels).eval().half().float())
    model.save(tmp_path / "model.safetensors")
    found = gridproj.load_model(tmp_path, "cpu").predict(TOWNS[2])
    assert (found == model.predict(TOWNS[2])).mean() > 0.95


def test_threads_limit_torch_too():
    model, seen = gridproj.load_model("shapenet-parts", "cpu", runtime="torch"), set()
    model.runtime.network.pose_net.register_forward_hook(
        lambda *_: seen.add(torch.get_num_threads())
    )
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    model.predict(CHAIRS[1], threads=1)
    after = torch.get_num_threads()
    torch.set_num_threads(before)
    assert (seen, after) == ({1}, 3)


class Sparse(nn.MultiScaleUNet):
    forward = nn.MultiScaleUNet.forward_sparse


def projected(n, seed):
    points = shapes.chair(n, seed)[0]
    idx = gridproj.embed(points, clusters=4 + seed).idx
    return torch.from_numpy(points)[None], torch.from_numpy(idx)[None]


def pyramid(n, seed):
    points = np.random.default_rng(seed).random((n, 3)) * 30
    inputs = ScanInputs(0.3, (), context=())
    arrays = point_pyramid(points, np.zeros((n, 0), "f4"), None, inputs, 1).arrays
    return ({name: torch.from_numpy(array) for name, array in arrays.items()},)


def graph(n, seed):
    return torch.rand(n, 16, 11), torch.randint(n, (2, 3 * n)), torch.rand(3 * n, 13)


MODULES = {
    "Sparse": (lambda: Sparse(4), projected),
    "PatchUNet": (lambda: nn.PatchUNet(4, width=16, depth=1), projected),
    "MultiScaleUNet": (
        lambda: nn.MultiScaleUNet(4, grid=(2, 3)),
        lambda n, _: (torch.rand(n // 100, 3, 6, 6),),
    ),
    "PointEmbedder": (lambda: nn.PointEmbedder([24, 19], [8, 8], [(1, 1), (1, 0)]), pyramid),
    "MuGNet": (lambda: nn.MuGNet(4, width=8), graph),
    "PointHead": (
        lambda: nn.PointHead(4, 8, 6),
        lambda n, _: (torch.rand(n, 8), torch.rand(n // 9, 6), torch.randint(n // 9, (n,))),
    ),
    "Recogniser": (lambda: nn.Recogniser(3, 2), lambda n, _: (torch.rand(2, n, 3),)),
}


def is_module(name):
    return isinstance(kind := getattr(nn, name), type) and issubclass(kind, torch.nn.Module)


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore::DeprecationWarning")
@pytest.mark.parametrize("name", [*filter(is_module, nn.__all__), "Sparse"])
@torch.no_grad()
def test_modules_trace_and_export_with_nothing_frozen(name):
    torch.manual_seed(0)
    make, inputs = MODULES[name]
    module, first, other = make().eval(), inputs(300, 0), inputs(500, 1)
    if hasattr(torch.jit, "trace"):  # torch 2.16 has none
        torch.testing.assert_close(torch.jit.trace(module, first)(*other), module(*other))
    if not hasattr(torch.export.Dim, "AUTO"):
        pytest.skip("this torch cannot work out which sizes are free")
    sizes = torch.utils._pytree.tree_map(
        lambda tensor: dict.fromkeys(range(tensor.ndim), torch.export.Dim.AUTO), first
    )
    exported = torch.export.export(module, first, dynamic_shapes=sizes).module()
    torch.testing.assert_close(exported(*other), module(*other))
