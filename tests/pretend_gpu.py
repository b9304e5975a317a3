"""Fake CUDA tensors that hold real values, so that code which depends on its data runs too.

They are CPU tensors with a mark. As on a GPU, mixing marked and unmarked ones is an error.
"""

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

CUDA = torch.device("cuda", 0)


def on_gpu(tensor):
    return getattr(tensor, "pretends", False)


def moved(tensor):
    tensor.pretends = True
    return tensor


def move(module):
    for tensor in *module.parameters(), *module.buffers():
        moved(tensor)
    return module


class PretendGpu(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), function.__name__
        if name == "__get__" and on_gpu(args[0]):
            properties = {"device": CUDA, "is_cpu": False, "is_cuda": True}
            if function.__self__.__name__ in properties:
                return properties[function.__self__.__name__]
        if name == "pin_memory":
            return args[0]
        if name == "numpy" and on_gpu(args[0]):
            raise TypeError("a CUDA tensor has no NumPy view")
        target = torch.device("cpu") if name == "cpu" else kwargs.pop("device", None)
        if name == "to":
            target = next((each for each in args if isinstance(each, torch.device)), target)
            args = [torch.device("cpu") if each is target else each for each in args]

        tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
        if name == "__getitem__" and on_gpu(args[0]):  # indices may come from the CPU
            tensors = tensors[:1]
        there = any(map(on_gpu, tensors))
        if there and any(each.ndim and not on_gpu(each) for each in tensors):
            raise RuntimeError(f"{name} got tensors on both the CPU and the GPU")
        result = function(*args, **kwargs)
        if target is not None and isinstance(result, torch.Tensor):
            result, there = result.clone(), torch.device(target).type == "cuda"
        for each in result if isinstance(result, tuple | list) else [result]:
            if there and isinstance(each, torch.Tensor):
                moved(each)
        return result
