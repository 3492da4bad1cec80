"""Training under torchrun: every process holds the same network and takes its share of each batch."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, distributed


@contextmanager
def process_group() -> Iterator[int]:
    """Join torchrun's other processes, if there are any, and give this one's rank. Only rank 0 should write."""
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield 0
        return
    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", "0")) % torch.cuda.device_count())
    distributed.init_process_group("cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo")
    try:
        yield distributed.get_rank()
    finally:
        distributed.destroy_process_group()


def rank_and_size() -> tuple[int, int]:
    return (distributed.get_rank(), distributed.get_world_size()) if distributed.is_initialized() else (0, 1)


def agreed(tensor: Tensor) -> Tensor:
    """Overwrite with the first process's copy: rounding differs between machines, and can flip an eigenvector."""
    if distributed.is_initialized():
        shared = tensor.contiguous()
        distributed.broadcast(shared, 0)
        tensor.copy_(shared)
    return tensor


def average_gradients(parameters: Sequence[Tensor]) -> None:
    """In one message. A parameter that this process's share of the batch did not reach counts as zero."""
    if distributed.is_initialized():
        flat = torch.cat([(torch.zeros_like(each) if each.grad is None else each.grad).ravel() for each in parameters])
        distributed.all_reduce(flat)
        means = torch.split(flat / distributed.get_world_size(), [each.numel() for each in parameters])
        for parameter, mean in zip(parameters, means, strict=True):
            parameter.grad = mean.view_as(parameter)
